"""Leads Node's `fetch` and `http` to the proxy.

Node heeds the proxy variables only under `NODE_USE_ENV_PROXY`, and then spends about 45 ms of every start on loading
its HTTP client. npm has a client of its own, so a line that starts nothing but npm is spared that. A preloaded script
sets the variable inside npm, and all that npm starts inherits it.
"""

import json
import os
import shutil
from collections.abc import Mapping

from forge.policy.file_access import Level
from forge.sandbox.plan.mounts import Confinement

_PRELOAD = os.path.join(os.path.dirname(os.path.realpath(__file__)), "npm_preload.cjs")


def _is_npm_itself(env: Mapping[str, str]) -> bool:
    """A shim in npm's place, such as Corepack's, may need `fetch`."""
    program = shutil.which("npm", path=env.get("PATH", ""))
    return program is not None and os.path.basename(os.path.realpath(program)) == "npm-cli.js"


def _can_preload(env: Mapping[str, str], confinement: Confinement) -> bool:
    # Start-up code that sets NODE_OPTIONS would drop the script, and the person's options may load code that fetches.
    if "NODE_OPTIONS" in env or "BASH_ENV" in env:
        return False
    # NODE_OPTIONS cannot spell every character, and npm would not start if an upgrade had taken the script away.
    if not (_PRELOAD.isprintable() and os.path.isfile(_PRELOAD)):
        return False
    mount = confinement.mount_at(_PRELOAD)
    return mount.level is not Level.HIDDEN and mount.source == mount.path


def variables(env: Mapping[str, str], confinement: Confinement, *, starts_only_npm: bool) -> dict[str, str]:
    """Return the variables to add to those of a confined call."""
    if starts_only_npm and _can_preload(env, confinement) and _is_npm_itself(env):
        return {"NODE_OPTIONS": f"--require {json.dumps(_PRELOAD, ensure_ascii=False)}"}
    return {"NODE_USE_ENV_PROXY": "1"}
