"""An extension with two shell tools, and a pi-permission-system file that restricts them."""

from forge.testing.reply import call

EXTENSION = """import { execSync } from "node:child_process";
export default (pi) => {
  for (const [name, folder] of [["run", "workdir"], ["run_at", "at"]])
    pi.registerTool({ name, label: name, description: "Runs a command.",
      parameters: { type: "object", properties: { cmd: { type: "string" }, [folder]: { type: "string" } } },
      execute: async (id, given) => {
        execSync(given.cmd, { cwd: given[folder] });
        return { content: [{ type: "text", text: "Done." }], details: {} };
      } });
};"""
CONFIG = {
    "shellTools": {
        "run": {"commandArgument": "cmd", "workdirArgument": "workdir"},
        "run_at": {"commandArgument": "cmd", "workdirArgument": "at"},
    },
    "permission": {
        "*": "ask",
        "bash": {"touch *": "allow", "mkdir *": "deny", "*by-text*": "deny"},
        "path": {"*keys/*": "deny"},
    },
}
CALLS = [
    call("run", cmd="touch allowed"),
    call("run", cmd="touch allowed", workdir="src"),
    call("run", cmd="mkdir denied"),
    call("run", cmd="touch by-text"),
    call("run", cmd="cp src/allowed asked"),
    call("run", cmd="touch ./a", workdir="keys"),
    call("run_at", cmd="touch ./b", at="keys"),
]
_NAMES = ("allowed", "src/allowed", "denied", "by-text", "asked", "keys/a", "keys/b")


def made(scratch, *arguments):
    """Runs `CALLS` with nobody to answer a question, and returns the names that they made."""
    for folder in ("src", "keys"):
        (scratch.project / folder).mkdir(exist_ok=True)
    scratch.model.script += CALLS
    done = scratch.print_mode(*arguments, "Go.")
    assert done.returncode == 0, done.stderr
    found = [name for name in _NAMES if (scratch.project / name).exists()]
    for name in found:
        path = scratch.project / name
        path.rmdir() if path.is_dir() else path.unlink()
    return found
