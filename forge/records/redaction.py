"""Taking credentials out of text that is stored.

Every repeat is possessive, bounded, or ends where the next match could begin, so the time is linear.
"""

import re
from functools import cache, lru_cache
from typing import Any

REDACTED = "[redacted]"

_QUOTED = r"""(?:"(?![\s;]|\$\(|\$\{?\w++\}?")(?:[^"\\]|\\.)*+"|\$?'(?![\s;])[^']*+')"""
_BARE = r"""(?:[^\s"'`\\;&|<>()]|\\.)++"""
# A variable or a substitution holds no secret, and says what ran. A lone quote belongs to text that was cut short.
_WORD = rf"""(?:{_QUOTED}|["']?(?![$=]){_BARE})(?:{_BARE}|"[^"\s]*+"|'[^'\s]*+')*+"""
# To the closing quote, unless the word goes on after it.
_HEADER = r"""[^\s'"](?:\\"|(?<==)"\w[^"\s]*+"|["']++(?=\w|\$')(?:\$')?|[^\n'"`])*+"""
_SECRET = r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|secret|private)[_-]?key)"
# These are too common to count within a word, or before a colon.
_SHORT = r"(?:(?<![a-z])(?:pass|pwd|pat|auth|cookie|sig|signature|(?-i:KEY))|(?<=\w[_-])key|(?<=[?&])key)"
_GAP = r"(?:[ \t]|\\\n)++"
_SAME_COMMAND = r"[^\n;|&]{0,200}?"

# What comes before a credential and is kept; the credential.
_TABLE = (
    (r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----", r"""(?:[^-'"]|-(?!----))++"""),
    (r"://", r"""[^\s/:'"?#]*+:(?!\d++[?#])[^\s/'"]*(?=@)"""),
    (r"https?://", r"""[^\s/:@'"?#]++(?=@)"""),
    (r"(?:authorization|cookie):[ \t]*+", _HEADER),
    (r"\bbearer[ \t]++", r"[\w.~+/=-]{8,}+"),
    (rf"""(?:{_SECRET}|authorization|\w-key|-auth)\\?["']?:[ \t]*+(?!:|\[redacted)""", rf"{_QUOTED}|(?!\$){_BARE}"),
    (rf"(?:{_SECRET}|{_SHORT}|authorization)(?:_(?!file|path|dir)\w{{1,30}}+)?(?:\+?=| = )", _WORD),
    (rf"(?:(?<![\w-])--?|\bset )[\w./:-]{{0,60}}?(?:{_SECRET}|{_SHORT}|bearer){_GAP}(?!-)", _WORD),
    (r"""(?<!\S)(?:-[a-z]{0,4}u ?|--(?:proxy-)?user[ =])["'][\w.@-]*+:""", r"""[^"'\n]++"""),
    (r"(?<!\S)(?:-[a-z]{0,4}u ?|--(?:proxy-)?user[ =])(?!\d++:\d)[\w.@-]*+:(?!/)", _WORD),
    (rf"\b(?:mysql|mariadb){_SAME_COMMAND} (?-i:-p)", _WORD),
    (rf"\b(?:(?:sshpass|login\b|mongo){_SAME_COMMAND} (?-i:-p)|redis-cli{_SAME_COMMAND} -a) ?", _WORD),
    (
        r"(?<![a-z0-9])",
        r"(?-i:(?:gh[pousr]_|github_pat_|gl(?:pat|rt|dt)-|sk-|[sr]k_(?:live|test)_|xox[a-z]-|xapp-|AIza|ya29\.|pypi-Ag"
        r"|dop_v1_|hvs\.)[\w-]{16,}+|(?:npm|hf|gsk)_[A-Za-z0-9]{30,}+|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{10}[\w.-]{10,}+)",
    ),
    (r"hooks\.slack\.com/services/|discord\.com/api/webhooks/", r"[\w/-]++"),
)
_MAX_REMEMBERED = 500
_TOO_PLAIN = re.compile(r"[\w ]{0,19}")


@cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(f"({before})(?:{secret})", re.IGNORECASE | re.DOTALL | re.ASCII) for before, secret in _TABLE]


def redact(text: str) -> str:
    # Most fields end here, and so does a session's first record, which spares its start the compiling.
    if _TOO_PLAIN.fullmatch(text):
        return text
    return _redacted_again(text) if len(text) <= _MAX_REMEMBERED else _redacted(text)


def _redacted(text: str) -> str:
    for pattern in _patterns():
        text = pattern.sub(lambda found: found[1] + REDACTED, text)
    return text


def names_a_secret(name: str) -> bool:
    """Whether the value of an argument of this name is taken for a credential."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    others = r"(?<![a-z])(?:key|jwt|otp|bearer|dsn|session_?id)|authorization"
    return bool(re.search(rf"{_SECRET}|(?:{_SHORT}|{others})s?(?![a-z])", words))


# A record quotes its command twice, and the same rules and reasons as the one before.
_redacted_again = lru_cache(maxsize=64)(_redacted)


def redact_all(value: Any) -> Any:
    """Every text in a JSON value."""
    if isinstance(value, dict):
        return {name: redact_all(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(entry) for entry in value]
    return redact(value) if isinstance(value, str) else value
