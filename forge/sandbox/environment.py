"""The variables of a confined command, and of one that leaves the sandbox."""

import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from forge.base.paths import Target
from forge.base.secrets import is_secret_variable
from forge.config.known_tools import known_toolchains
from forge.masking.fakes import fake
from forge.masking.stand_ins import MaskedText, Secret, masked_variable
from forge.policy.file_access import FileAccess
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_settings import SandboxSettings
from forge.sandbox.secrets.fake_notes import CallsFakes

_PROXY_NAME = re.compile(r"(?i)(npm_config_)?((https?|ftp|all|no)_)?proxy")
_NO_SUBMODULES = (
    "'fetch.recurseSubmodules=no' 'push.recurseSubmodules=no' 'submodule.recurse=false' 'diff.ignoreSubmodules=all'"
)
_NO_HOOKS = "'core.hooksPath=/dev/null'"
_SOURCED_BY_THE_SHELL = ("BASH_ENV", "ENV")
# These say where a secret is kept, or how to get one. Without them a program falls back on its default, and a fake
# would send it astray.
_ABOUT_A_SECRET = re.compile(r"(?i).*_(?:sock|file|path|dir|store|providers?|helper|backend|type|mode|expiration)")
_KEY_FILE = re.compile(r"[\w./~ @-]+\.(?:json|pem|key|p12)")


def _leads_to_a_secret(name: str, value: str) -> bool:
    is_path = _KEY_FILE.fullmatch(value) or (value.startswith("/") and os.path.exists(value))
    return bool(is_path or _ABOUT_A_SECRET.fullmatch(name))


def left_out_variables(env: Mapping[str, str], settings: SandboxSettings) -> list[str]:
    """Return the variables that a confined command does not get at all."""
    found = (name for name, value in env.items() if is_secret_variable(name) and _leads_to_a_secret(name, value))
    return [name for name in found if not settings.keeps(name)]


def masked_variables(env: Mapping[str, str], settings: SandboxSettings) -> dict[str, MaskedText]:
    """Return the variables that hold a secret, each as a confined command sees it."""
    left_out = left_out_variables(env, settings)
    masked = {name: masked_variable(name, value) for name, value in env.items() if name not in left_out}
    # Whatever its name, a variable under `credentials` is a secret.
    for name in settings.credentials:
        if name in masked and env[name] and not masked[name].secrets:
            masked[name] = MaskedText(fake(env[name]), (Secret(name, env[name], fake(env[name])),))
    return {name: each for name, each in masked.items() if each.secrets and not settings.keeps(name)}


def fakes_of(env: Mapping[str, str], files: Mapping[str, MaskedText], settings: SandboxSettings) -> CallsFakes:
    return CallsFakes(files, masked_variables(env, settings), left_out_variables(env, settings))


def filled_in(templates: Mapping[str, str], env: Mapping[str, str], **values: object) -> dict[str, str]:
    """Return variables as compat/toolchains.yaml writes them. One that begins with its own name keeps its value."""
    filled = {}
    for name, template in templates.items():
        filled[name] = template.removeprefix(f"${name} ").format_map(values)
        if template.startswith(f"${name} ") and env.get(name):
            filled[name] = f"{env[name]} {filled[name]}"
    return filled


def confined_environment(env: Mapping[str, str], rulebook: Rulebook, file_access: FileAccess) -> dict[str, str]:
    """Return the variables for a confined command: fakes for secrets, no proxy settings, and what tools need."""
    left_out = left_out_variables(env, rulebook.sandbox_settings)
    kept = {name: value for name, value in env.items() if not (_PROXY_NAME.fullmatch(name) or name in left_out)}
    kept |= {name: each.text for name, each in masked_variables(kept, rulebook.sandbox_settings).items()}
    tmp = file_access.as_seen(file_access.tmp)
    for known in known_toolchains(rulebook.layout.cache).values():
        kept |= filled_in(known.get("variables", {}), kept, tmp=tmp)
    if file_access.shared:
        # tmux ignores TMPDIR, and would take the one name in /tmp that the person's own tmux needs.
        kept["TMUX_TMPDIR"] = tmp
        # So would pnpm for its locks, unless it has this folder.
        kept["XDG_RUNTIME_DIR"] = tmp
    return kept | {"TMPDIR": tmp}


def with_proxy(env: Mapping[str, str], url: str, rulebook: Rulebook) -> dict[str, str]:
    """Return the variables with those that lead tools to the proxy at `url`."""
    lower = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0"}
    result = {**env, **lower} | {name.upper(): value for name, value in lower.items()}
    address = urlsplit(url)
    for known in known_toolchains(rulebook.layout.cache).values():
        result |= filled_in(known.get("proxy", {}), result, url=url, host=address.hostname, port=address.port)
    return result


def unconfined_environment(
    env: Mapping[str, str],
    rulebook: Rulebook,
    file_access: FileAccess,
    *,
    auto_approved: bool,
    without_hooks: bool = False,
) -> dict[str, str]:
    """Return the variables for a command that runs outside the sandbox.

    If nobody was asked (`auto_approved`), no search path may lead to a folder that a confined command could have
    written.
    """

    def model_can_write(entry: str, name: str) -> bool:
        if not entry.startswith("/"):
            return name.endswith("PATH")
        real = rulebook.disk.resolve(entry)
        in_reach = file_access.in_reach(real) or file_access.in_reach(entry)
        return in_reach and not rulebook.protection.covers(Target(entry, real))

    kept = {name: value for name, value in env.items() if name not in _SOURCED_BY_THE_SHELL}
    if not auto_approved:
        return kept
    for name, value in list(kept.items()):
        entries = [entry for entry in value.split(os.pathsep) if not model_can_write(entry, name)]
        kept[name] = os.pathsep.join(entries)
        if value and not entries:
            del kept[name]
    # A repository that the model made can pass for a submodule, and git would heed its config.
    settings = [kept.get("GIT_CONFIG_PARAMETERS", ""), _NO_SUBMODULES]
    if without_hooks:
        settings.append(_NO_HOOKS)
    return kept | {"GIT_CONFIG_PARAMETERS": " ".join(settings).lstrip()}
