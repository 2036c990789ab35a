"""Repositories, worktrees and locales for the tests of where Forge finds its files."""

import os
import subprocess
import sys

POLICY = ".pi/forge/policy.yaml"
NO_MKDIR = "rules: [{verdict: deny, commands: [mkdir]}]"
OWN_TREE_ONLY = "rules: [{verdict: deny, access: write, paths: ['/**'], except: ['./**']}]"


def git(folder, *arguments):
    settings = ("user.name=Test", "user.email=test@example.com", "protocol.file.allow=always")
    options = [word for setting in settings for word in ("-c", setting)]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    subprocess.run(["git", *options, *map(str, arguments)], cwd=folder, env=env, check=True, capture_output=True)


def repository(folder):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start", "--allow-empty")
    return folder


def worktree(project, name="../worktrees/project/one"):
    git(project, "worktree", "add", "-q", "--detach", name)
    return (project / name).resolve()


def latin1(folder):
    """The variables of a Latin-1 locale. A plain Debian has localedef but none of its sources, so these are ours."""
    folder.mkdir()
    characters = "".join(f"<U{code:04X}> /x{code:02x}\n" for code in range(256))
    head = "<code_set_name> ISO-8859-1\n<escape_char> /\n"
    (folder / "charmap").write_text(f"{head}CHARMAP\n{characters}END CHARMAP\n")
    (folder / "source").write_text("LC_CTYPE\nEND LC_CTYPE\n")
    name = "en_US.ISO-8859-1"
    # It warns of each missing category, and exits 1 for that.
    argv = ["localedef", "-c", "-f", folder / "charmap", "-i", folder / "source", folder / name]
    made = subprocess.run(argv, capture_output=True, text=True)
    env = {"LOCPATH": str(folder), "LANG": name}
    probe = [sys.executable, "-c", "import sys; print(sys.getfilesystemencoding())"]
    assert subprocess.check_output(probe, env=env, text=True).strip() == "iso8859-1", made.stderr
    return env
