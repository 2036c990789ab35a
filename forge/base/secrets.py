"""What a secret looks like: which names hold one, and which text is one.

The sandbox masks variables and files, the audit log redacts what it stores, and `/forge payload` hides what it shows.
All three ask this module, so that one of them does not reveal what another keeps back.

- A provider's token, such as `ghp_...`, is one line in `_TOKEN_SHAPES`.
- A name, such as `*_DSN`, is one word in one of the lists under "Names".
- A place in a command, such as after `mysql -p`, is one entry in `_RULES`.

The text comes from the model and can be megabytes long. Every repeat must therefore be possessive, bounded, or end
where the next match could begin, which keeps the time linear. Pi's start imports this module, so no pattern is compiled
before it is used.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

REDACTED = "[redacted]"

# Tokens

# These are secret wherever they stand. Case matters, and a match cannot start after a letter or a digit.
_TOKEN_SHAPES = (
    r"(?:gh[pousr]_|github_pat_)[\w-]{16,}+",  # GitHub
    r"gl(?:pat|rt|dt)-[\w-]{16,}+",  # GitLab
    r"sk-[\w-]{12,}+",  # OpenAI, Anthropic and others
    r"[sr]k_(?:live|test)_[\w-]{16,}+",  # Stripe
    r"(?:xox[a-z]|xapp)-[\w-]{16,}+",  # Slack
    r"(?:AIza|ya29\.)[\w-]{16,}+",  # Google
    r"pypi-Ag[\w-]{16,}+",  # PyPI
    r"dop_v1_[\w-]{16,}+",  # DigitalOcean
    r"hvs\.[\w-]{16,}+",  # HashiCorp Vault
    r"(?:npm|hf|gsk)_[A-Za-z0-9]{30,}+",  # npm, Hugging Face and Groq
    r"A[KS]IA[A-Z0-9]{16}",  # AWS
    r"eyJ[\w-]{10}[\w.-]{10,}+",  # A JSON Web Token
)

# Names

# These count anywhere in a name, as in PGPASSWORD.
_UNMISTAKABLE_WORDS = r"secret|passw(?:or)?d|passphrase|credentials?|connection[_-]?string"
# These count at the end of a word: NPMTOKEN is a secret, and TOKENIZERS_PARALLELISM is not.
_WORD_ENDINGS = r"token|(?:api|access|secret|private|auth)[_-]?keys?"
# These count only as a whole word: DB_PASS is a secret, and COMPASS is not.
_WHOLE_WORDS = r"pass|pat|auth|creds|cookie|jwt|bearer|dsn|webhook"
# These are whole words too, but not in the environment, where PWD is the working folder.
_WHOLE_WORDS_IN_TEXT = r"pwd|sig|signature"
# These count only in a tool's arguments. Ordinary programs need variables such as XDG_SESSION_ID.
_WHOLE_WORDS_IN_ARGUMENTS = r"key|otp|session_?id"

_SECRET_VARIABLE = (
    rf"(?i){_UNMISTAKABLE_WORDS}|(?:{_WORD_ENDINGS})s?(?:_|$)"
    rf"|(?:^|_)(?:{_WHOLE_WORDS}|keys?|authorization)(?:_|$)|_pwd$"
    # Bitwarden and 1Password keep the key to an open vault in these.
    r"|^(?:BW_SESSION$|OP_SESSION_)"
)
_ORDINARY_VARIABLE = r"GIT_CONFIG_KEY_\d+|(?=\w*?(?:MAX|MIN)_)\w*TOKENS"

_LONG_WORD = rf"(?:{_UNMISTAKABLE_WORDS}|{_WORD_ENDINGS})"
_WHOLE_WORD = rf"(?<![a-z])(?:{_WHOLE_WORDS}|{_WHOLE_WORDS_IN_TEXT})"
# A bare `key` is too common, as in `sort --key=2`. It counts in capitals, after another word, and in a URL's query.
_KEY = r"(?:(?<![a-z])(?-i:KEY)|(?<=\w[_-])key|(?<=[?&])key)"
_SHORT_WORD = rf"(?:{_WHOLE_WORD}|{_KEY})"


@lru_cache(maxsize=4096)
def is_secret_variable(name: str) -> bool:
    """Whether an environment variable holds a secret. A wrong yes breaks a program that needs the variable."""
    return bool(re.search(_SECRET_VARIABLE, name)) and not re.fullmatch(_ORDINARY_VARIABLE, name)


def is_secret_argument(name: str) -> bool:
    """Whether a tool's argument holds a secret. The log needs few arguments, so this check is the broadest."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    whole_word = rf"(?:{_SHORT_WORD}|(?<![a-z])(?:{_WHOLE_WORDS_IN_ARGUMENTS}))s?(?![a-z])"
    return is_secret_variable(name) or bool(re.search(rf"{_LONG_WORD}|authorization|{whole_word}", words))


def is_secret_field(name: str) -> bool:
    """Whether a field of a request to a model holds a secret. Fields such as `prompt_cache_key` stay readable."""
    ends_in_secret_word = re.search(rf"(?i)(?:{_LONG_WORD}|authorization|cookie|{_WHOLE_WORD})$", name)
    return bool(ends_in_secret_word) or _is_spelt_like_a_secret_variable(name)


def _is_spelt_like_a_secret_variable(name: str) -> bool:
    """Whether a name outside the environment is a secret variable's. Only capitals tell `KEYS` from a mere `keys`."""
    names_a_file = name.endswith(("_FILE", "_PATH", "_DIR"))
    return name.isupper() and is_secret_variable(name) and not names_a_file


@lru_cache(maxsize=4096)
def _is_secret_before_equals(name: str) -> bool:
    """Whether the value in `name=value` is a secret.

    One more word may follow the secret one, as in `secret_key_base=`, unless it says where the secret is kept.
    """
    ending = rf"(?:{_LONG_WORD}|{_SHORT_WORD}|authorization)(?:_(?!file|path|dir)\w{{1,30}}+)?\Z"
    last_word = re.split(r"[?&-]", name)[-1]
    return bool(re.search(ending, name, _FLAGS)) or _is_spelt_like_a_secret_variable(last_word)


@lru_cache(maxsize=4096)
def _is_secret_before_colon(name: str) -> bool:
    """Whether the value in `name: value` is a secret.

    The short words do not count here, because prose and code are full of `auth:` and `pass:`.
    """
    return bool(re.search(rf"(?:{_LONG_WORD}|authorization|\w-key|-auth)\Z", name, _FLAGS))


# Text

_FLAGS = re.IGNORECASE | re.DOTALL | re.ASCII

_QUOTED = r"""(?:"(?![\s;]|\$\(|\$\{?\w++\}?")(?:[^"\\]|\\.)*+"|\$?'(?![\s;])[^']*+')"""
_BARE = r"""(?:[^\s"'`\\;&|<>()]|\\.)++"""
# A variable or a substitution holds no secret, and says what ran. A lone quote belongs to text that was cut short.
_SHELL_WORD = rf"""(?:{_QUOTED}|["']?(?![$=]){_BARE})(?:{_BARE}|"[^"\s]*+"|'[^'\s]*+')*+"""
# A header's value runs to the closing quote, unless the shell word goes on after that.
_HEADER_VALUE = r"""[^\s'"](?:\\"|(?<==)"\w[^"\s]*+"|["']++(?=\w|\$')(?:\$')?|[^\n'"`])*+"""
_NAME = r"(?P<name>[?&]?(?<![\w-])[\w-]++)"
_GAP = r"(?:[ \t]|\\\n)++"
_SAME_COMMAND = r"[^\n;|&]{0,200}?"
_USER_OPTION = r"(?<!\S)(?:-[a-z]{0,4}u ?|--(?:proxy-)?user[ =])"
# A command that expects a secret on its standard input.
_READS_SECRET = (
    r"(?:--(?:password|token)-stdin|--with-token|--passphrase-fd[ =]0|\bsudo (?:-k )?(?-i:-k?S)|\bchpasswd"
    r"|\bsecret (?:set|put|create))\b"
)
_PIPE_TO_READER = rf"\|\s{{0,20}}{_SAME_COMMAND}{_READS_SECRET}"
_PRINTER = r"""\b(?:echo(?: -[ne]{1,2})?|printf(?: ["']?%s(?:\\n)?["']?)?) ++"""
_PRINTED_WORDS = rf"""{_SHELL_WORD}(?:{_GAP}(?:{_SHELL_WORD}|[$=]{_BARE}|"\$[^"\s(]*+")){{0,30}}+"""

_MAX_NAME = 200
_MAX_REMEMBERED = 500


class _Rule(NamedTuple):
    """A secret that is known by what comes before it."""

    before: str
    secret: str

    def apply(self, text: str, marker: str) -> str:
        return _compiled(f"({self.before})(?:{self.secret})").sub(lambda found: found[1] + marker, text)


class _NameRule(NamedTuple):
    """A secret that is known by its name.

    Finding each name and then asking about it is several times as fast as trying every secret word at every position.
    """

    before: str
    """A pattern with a group called `name`."""
    is_secret: Callable[[str], bool]
    secret: str

    def apply(self, text: str, marker: str) -> str:
        pieces: list[str] = []
        done = 0
        for found in _compiled(self.before).finditer(text):
            # A name inside a secret is gone already. Its value is not, if the secret ended at the value's quote.
            if found.end() < done or not self.is_secret(found["name"][-_MAX_NAME:]):
                continue
            if secret := _compiled(self.secret).match(text, found.end()):
                pieces += [text[done : secret.start()], marker]
                done = secret.end()
        return "".join(pieces) + text[done:]


_TOKENS = _Rule(r"(?<![a-z0-9])", f"(?-i:{'|'.join(_TOKEN_SHAPES)})")

# Each rule reads what those above it have left.
_RULES = (
    _Rule(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----", r"""(?:[^-'"]|-(?!----))++"""),
    # A login in a URL: `://user:T@host` and `https://T@host`.
    _Rule(r"://", r"""[^\s/:'"?#]*+:(?!\d++[?#])[^\s/'"]*(?=@)"""),
    _Rule(r"https?://", r"""[^\s/:@'"?#]++(?=@)"""),
    # A header: `Cookie: T` and `Bearer T`.
    _Rule(r"(?:authorization|cookie):[ \t]*+", _HEADER_VALUE),
    _Rule(r"\b(?:(?-i:Bearer)(?u:\s)++|bearer[ \t]++)", r"[\w.~+/=-]{8,}+"),
    # A name and its value: `"password": "T"`, `API_KEY=T`, `--token T` and `set token T`.
    _NameRule(rf"""{_NAME}\\?["']?:[ \t]*+(?!:|\[redacted)""", _is_secret_before_colon, rf"{_QUOTED}|(?!\$){_BARE}"),
    _NameRule(rf"{_NAME}(?:\+?=| = )", _is_secret_before_equals, _SHELL_WORD),
    _Rule(
        rf"(?:(?<![\w-])--?|\bset )[\w./:-]{{0,60}}?(?:{_LONG_WORD}|{_SHORT_WORD}|bearer){_GAP}(?!-)",
        _SHELL_WORD,
    ),
    # A program's login: `curl -u user:T`, `mysql -pT`, `docker login -p T` and `redis-cli -a T`.
    _Rule(rf"""{_USER_OPTION}["'][\w.@-]*+:""", r"""[^"'\n]++"""),
    _Rule(rf"{_USER_OPTION}(?!\d++:\d)[\w.@-]*+:(?!/)", _SHELL_WORD),
    _Rule(rf"\b(?:mysql|mariadb){_SAME_COMMAND} (?-i:-p)", _SHELL_WORD),
    _Rule(rf"\b(?:(?:sshpass|login\b|mongo){_SAME_COMMAND} (?-i:-p)|redis-cli{_SAME_COMMAND} -a) ?", _SHELL_WORD),
    # A secret on standard input: `echo T | docker login --password-stdin` and `gh auth login --with-token <<< T`.
    _Rule(_PRINTER, rf"{_PRINTED_WORDS}(?={_GAP}{_PIPE_TO_READER}|{_PIPE_TO_READER})"),
    _Rule(rf"{_READS_SECRET}{_SAME_COMMAND}<<< *+", _SHELL_WORD),
    _TOKENS,
    # Whoever knows a webhook's address can post to it.
    _Rule(r"hooks\.slack\.com/services/|discord\.com/api/webhooks/", r"[\w/-]++"),
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, _FLAGS)


def redact(text: str, marker: str = REDACTED) -> str:
    """The text with the marker in place of each secret."""
    # Most fields of a record are a few plain words, too short to hide a secret. That is true of a session's first
    # record, so no rule has to be compiled while Pi starts.
    if re.fullmatch(r"[\w ]{0,19}", text) and "bearer " not in text.lower():
        return text
    if len(text) <= _MAX_REMEMBERED:
        return _apply_rules_remembered(text, marker)
    # An image is megabytes of base64, in which no other rule can match.
    if re.fullmatch(r"(?:data:image/[a-z]++;base64,)?[A-Za-z0-9+/]++={0,2}", text):
        return _TOKENS.apply(text, marker)
    return _apply_rules(text, marker)


def _apply_rules(text: str, marker: str) -> str:
    for rule in _RULES:
        text = rule.apply(text, marker)
    return text


# Results are cached because a record quotes its command twice, and often repeats the previous record's reasons.
_apply_rules_remembered = lru_cache(maxsize=64)(_apply_rules)


def pipes_a_secret(line: str) -> bool:
    """Whether the line has a pipe into a command that reads a secret from it."""
    return bool(_compiled(_PIPE_TO_READER).search(line))


def secret_ranges(text: str) -> list[tuple[int, int]]:
    """The start and end of each part that `redact` would replace. The text must hold no NUL."""
    first, *later = re.split("\0+", redact(text, "\0"))
    ranges, start = [], len(first)
    for number, kept in enumerate(later, 1):
        end = len(text) - len(kept) if number == len(later) else text.find(kept, start + 1)
        ranges.append((start, end))
        start = end + len(kept)
    return ranges


def token_ranges(text: str) -> list[tuple[int, int]]:
    """The start and end of each provider's token, which is a secret wherever it stands."""
    return [found.span() for found in _compiled(f"{_TOKENS.before}{_TOKENS.secret}").finditer(text)]


def token_prefix(text: str) -> str:
    """The start by which a provider's token is known, such as `ghp_`. Other text has none."""
    prefix = re.match(r"[a-z]{2,6}[_-](?:(?:live|test|pat|ant|proj|v1)[_-])?|A[KS]IA|AIza|eyJ", text)
    return prefix[0] if prefix and _compiled(_TOKENS.secret).fullmatch(text) else ""


def redact_all(value: Any) -> Any:
    """A JSON value with every text in it redacted."""
    if isinstance(value, dict):
        return {name: redact_all(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(entry) for entry in value]
    return redact(value) if isinstance(value, str) else value


def redact_sql_passwords(text: str) -> str:
    """Redacts the passwords in SQL text.

    Use it only on a tool's arguments. In a shell line or in code, the quote after `password` often closes a string.
    """
    password = r"(?i)(\b(?:password|identified (?:with \w{1,40} )?by) {1,9})(?:'[^']*+'?)++"
    return re.sub(password, lambda found: found[1] + REDACTED, text)
