"""Reads which registry each of the person's tokens belongs to, from the settings of their package managers.

Only the person's own settings count: their variables, and files that no command can have written. A project's `.npmrc`
could otherwise tie `${NPM_TOKEN}` to any host.
"""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from xml.etree import ElementTree

from forge.base import domains
from forge.base.fs import Disk
from forge.masking.formats.netrc import logins_in
from forge.masking.formats.settings import read_settings
from forge.masking.stand_ins import Secret
from forge.sandbox.net.credentials import Credential, RegistryScope

_REFERENCE = re.compile(r"\$\{(?:env\.)?(\w+)[^}]*\}")
_URL_WITH_LOGIN = re.compile(r"https://(?P<login>[^\s\"'/]+)@(?P<rest>[^\s\"',|@]+)")
_NPM_KEY = re.compile(r"(?:(?P<registry>//.+):)?(?:_authToken|_auth|_password|username)", re.IGNORECASE)
_INDEX_VARIABLE = re.compile(
    r"(?:PIP|UV)_(?:(?:EXTRA_)?INDEX_URL|FIND_LINKS)|UV_(?:DEFAULT_)?INDEX|GOPROXY|(?i:npm_config_registry)"
)
# An index of Python packages or of crates has its files beside it, and not below it.
_INDEX_ENDING = re.compile(r"/(?:\+?simple|index)/?\Z")
_NPM_REGISTRY = "https://registry.npmjs.org/"


class OwnSettings(NamedTuple):
    env: Mapping[str, str]
    home: str
    disk: Disk
    is_own: Callable[[str], bool]
    """Whether a path is out of every command's reach."""

    def read(self, file: str) -> str:
        is_usable = os.path.isfile(file) and self.is_own(file)
        return self.disk.content(file).decode(errors="surrogateescape") if is_usable else ""

    def path(self, variable: str, usual: str) -> str:
        return self.env.get(variable) or os.path.join(self.home, usual)

    def in_config(self, name: str) -> str:
        return os.path.join(self.path("XDG_CONFIG_HOME", ".config"), name)

    def in_cargo(self, name: str) -> list[str]:
        return [os.path.join(self.path("CARGO_HOME", ".cargo"), each) for each in (name, f"{name}.toml")]

    @property
    def npm_files(self) -> list[str]:
        own = self.env.get("npm_config_userconfig") or self.path("NPM_CONFIG_USERCONFIG", ".npmrc")
        return [self.in_config("pnpm/rc"), own]

    @property
    def pip_files(self) -> list[str]:
        usual = ["/etc/pip.conf", os.path.join(self.home, ".pip/pip.conf"), self.in_config("pip/pip.conf")]
        return [*usual, self.env.get("PIP_CONFIG_FILE", "")]

    @property
    def uv_files(self) -> list[str]:
        return ["/etc/uv/uv.toml", self.in_config("uv/uv.toml"), self.env.get("UV_CONFIG_FILE", "")]

    def pairs(self, file: str) -> list[tuple[str, str]]:
        """The keys and values of a file with one key a line."""
        text = self.read(file)
        spans = read_settings(text) if text else ()
        return [(span.name, text[span.start : span.end]) for span in spans if span.kind == "setting"]

    def toml(self, file: str) -> dict[str, Any]:
        try:
            return tomllib.loads(text) if (text := self.read(file)) else {}
        except tomllib.TOMLDecodeError:
            return {}

    def expanded(self, text: str) -> str:
        return _REFERENCE.sub(lambda found: self.env.get(found[1], ""), text)


class _Tie(NamedTuple):
    url: str
    login: str
    """The text that holds the token, or `${NAME}` for a variable that does."""
    source: str
    """The file or the variable in which `login` stands."""
    header: str = "authorization"
    is_for_any_port: bool = False


def _in_urls(text: str, source: str) -> Iterator[_Tie]:
    for url in _URL_WITH_LOGIN.finditer(text):
        yield _Tie(_INDEX_ENDING.sub("/", f"https://{url['rest']}"), url["login"], source)


def _of_variables(own: OwnSettings) -> Iterator[_Tie]:
    for name in filter(_INDEX_VARIABLE.fullmatch, own.env):
        yield from _in_urls(own.env[name], name)


def _of_npm(own: OwnSettings) -> Iterator[_Tie]:
    settings = [(key, value, file) for file in own.npm_files for key, value in own.pairs(file)]
    for name, value in own.env.items():
        if name.lower().startswith("npm_config_"):
            settings.append((name[len("npm_config_") :], value, name))
    usual = next((value for key, value, _ in reversed(settings) if key.lower() == "registry"), _NPM_REGISTRY)
    for key, value, source in settings:
        if found := _NPM_KEY.fullmatch(key):
            yield _Tie(f"https:{found['registry']}" if found["registry"] else usual, value, source)
        elif key.endswith("registry"):
            yield from _in_urls(value, source)


def _of_netrc(own: OwnSettings) -> Iterator[_Tie]:
    file = own.path("NETRC", ".netrc")
    for machine, login in logins_in(own.read(file)):
        yield _Tie(f"https://{machine}/", login, file, is_for_any_port=":" not in machine)


def _variable_part(name: object) -> str:
    return re.sub(r"\W", "_", str(name)).upper()


def _of_python(own: OwnSettings) -> Iterator[_Tie]:
    for file in (*own.pip_files, *own.uv_files):
        for _, value in own.pairs(file):
            yield from _in_urls(value, file)
    entries = " ".join(own.env.get(name, "") for name in ("UV_INDEX", "UV_DEFAULT_INDEX"))
    named = re.findall(r"([\w.-]+)=(https://\S+)", entries)
    for file in own.uv_files:
        with suppress(TypeError, AttributeError):
            named += [(each.get("name"), each.get("url")) for each in own.toml(file).get("index", ())]
    for name, url in named:
        for part in ("USERNAME", "PASSWORD"):
            variable = f"UV_INDEX_{_variable_part(name)}_{part}"
            yield _Tie(_INDEX_ENDING.sub("/", str(url)), own.env.get(variable, ""), variable)


def _of_cargo(own: OwnSettings) -> Iterator[_Tie]:
    found: dict[str, dict[str, tuple[str, str]]] = {"index": {}, "token": {}}
    for file in (*own.in_cargo("config"), *own.in_cargo("credentials")):
        with suppress(TypeError, AttributeError):
            for name, registry in own.toml(file).get("registries", {}).items():
                for key in found.keys() & registry.keys():
                    found[key][_variable_part(name)] = (str(registry[key]), file)
    for variable, value in own.env.items():
        if named := re.fullmatch(r"CARGO_REGISTRIES_(\w+)_(INDEX|TOKEN)", variable):
            found[named[2].lower()][named[1]] = (value, variable)
    for name in found["index"].keys() & found["token"].keys():
        url = found["index"][name][0].removeprefix("sparse+")
        yield _Tie(_INDEX_ENDING.sub("/", url), *found["token"][name])


def _of_maven(own: OwnSettings) -> Iterator[_Tie]:
    file = os.path.join(own.home, ".m2/settings.xml")
    if not (written := own.read(file)):
        return
    try:
        root = ElementTree.fromstring(written)
    except (ElementTree.ParseError, ValueError):
        return

    def text(element: ElementTree.Element, name: str) -> str:
        return element.findtext(f"{{*}}{name}", "").strip()

    places = [each for kind in ("mirror", "repository", "pluginRepository") for each in root.findall(f".//{{*}}{kind}")]
    for server in root.findall(".//{*}server"):
        for url in (text(each, "url") for each in places if text(each, "id") == text(server, "id")):
            yield _Tie(url, text(server, "username"), file)
            yield _Tie(url, text(server, "password"), file)
            for header in server.findall(".//{*}httpHeaders/{*}property"):
                yield _Tie(url, text(header, "value"), file, text(header, "name"))


def _place_of(tie: _Tie, own: OwnSettings) -> tuple[str, RegistryScope] | None:
    try:
        url = urlsplit(own.expanded(tie.url))
        port = None if tie.is_for_any_port else url.port or 443
    except ValueError:
        return None
    host = domains.canonical(url.hostname or "")
    if url.scheme != "https" or "*" in host or not domains.is_pattern(host):
        return None
    return host, RegistryScope(port, url.path or "/", tie.header)


def registry_tokens(own: OwnSettings, secrets_in: Callable[[str], Sequence[Secret]]) -> list[Credential]:
    """Return each token with its registry. `secrets_in` gives what commands see faked in a file or a variable."""
    found = []
    for ties in (_of_variables, _of_npm, _of_netrc, _of_python, _of_cargo, _of_maven):
        for tie in ties(own):
            # A file's secret is as it is written, and a parser may have taken its escapes out.
            secrets = [each for each in secrets_in(tie.source) if _is_in(each, tie.login)]
            secrets += [each for name in _REFERENCE.findall(tie.login) for each in secrets_in(name)]
            if secrets and (place := _place_of(tie, own)):
                found += [Credential(each.name or tie.source, each.value, each.fake, *place) for each in secrets]
    return list(dict.fromkeys(found))


def _is_in(secret: Secret, login: str) -> bool:
    forms = Credential(secret.name, secret.value, secret.fake, "").as_sent().values()
    return any(form.decode(errors="surrogateescape") in login for form in forms)
