"""For generated rules and trees, the kernel lets a program open a file exactly when the judge allows the file tool."""

import json
import os
import random
import shlex
import sys

import pytest
from machine import ON_LANDLOCK
from sandboxed import SECRET
from support import Workspace

from forge import Forge, ToolCall
from forge.analysis.sandbox_report import tried_sandbox
from forge.policy.decision import Placement
from forge.policy.file_access import FileAccess
from forge.policy.judge.rules import decide
from forge.sandbox.engines.base import Job
from forge.sandbox.engines.self_test import run_quietly

FOLDERS = ["a", "b", "keys", ".git", "x y", "[id]"]
FILES = ["n.txt", "k.pem", ".env", ".env.example", "config", "cl\u00e9"]
OPEN_ALL = """
import json, os, sys
def opens(path, flags):
    try: os.close(os.open(path, flags))
    except OSError: return False
    return True
print(json.dumps([[opens(path, os.O_RDONLY), opens(path, os.O_WRONLY)] for path in sys.argv[1:]]))
"""


def pattern(dice):
    folder, other, file = dice.choice(FOLDERS).replace("[", "\\["), dice.choice(FOLDERS[:3]), dice.choice(FILES)
    name = dice.choice([file, "*.pem", ".env*", "{config,n.txt}", "?.*"])
    anchored = [f"{folder}/**", f"{folder}/{other}/", f"{folder}/*", f"*/{name}", f"{folder}/{name}", f"./{name}"]
    floating = [name, f"**/{name}", f"**/{folder}/**", f"{folder}/**/{name}"]
    return dice.choice([*anchored, *floating, *(f"{start}/{each}" for start in ("~", "/tmp") for each in anchored[:4])])


def rule(dice):
    made = {"verdict": dice.choice(["deny", "ask"]), "paths": [pattern(dice) for _ in range(dice.randint(1, 2))]}
    made |= dice.choice([{}, {"access": "read"}, {"access": "write"}])
    if made.get("access") == "write" and dice.random() < 0.4:
        return made | {"paths": ["/**"], "except": ["./**", f"~/{dice.choice(FOLDERS[:3])}/**", pattern(dice)]}
    return made | ({"except": [pattern(dice)]} if dice.random() < 0.4 else {})


def relative_paths(dice, count):
    return {os.path.join(*dice.choices(FOLDERS, k=dice.randint(0, 3)), dice.choice(FILES)) for _ in range(count)}


def is_known_gap(rulebook, file_access, path):
    """`**/` is followed only in the folders that a sandbox searches."""
    real = file_access.as_seen(file_access.disk.resolve(path))
    if file_access.is_temporary(real) or any(real.startswith(f"{folder}/") for folder in file_access.searched):
        return False
    return any(
        m.floats and m.paths.selects((path, real)) and not m.fixed_paths.selects((path, real)) for m in rulebook.owners
    )


@pytest.mark.core
def test_the_kernel_and_the_judge_agree(engine, far_from_tmp, name_in_tmp, monkeypatch):
    compare(far_from_tmp, name_in_tmp, monkeypatch, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_they_agree_on_more_rules_and_trees(engine, far_from_tmp, name_in_tmp, monkeypatch, seed):
    compare(far_from_tmp, name_in_tmp, monkeypatch, seed)


def compare(far_from_tmp, name_in_tmp, monkeypatch, seed):
    dice, compared = random.Random(seed), []
    for number in range(12):
        (folder := far_from_tmp / str(number)).mkdir()
        work = Workspace(folder)
        monkeypatch.setenv("HOME", str(work.home))
        monkeypatch.chdir(work.project)
        rules = [rule(dice) for _ in range(dice.randint(1, 5))]
        paths = [
            str(work.write(home / name, SECRET))
            for home in (work.project, work.home)
            for name in sorted(relative_paths(dice, 30))
        ]
        for index, target in enumerate(dice.sample(paths, 4)):
            os.symlink(target, link := work.project / f"link{index}")
            paths.append(str(link))
        # In a shared /tmp, the files lie in a folder that is the session's or the person's, by turns.
        tmp = name_in_tmp() if ON_LANDLOCK else "/tmp"
        preset = json.dumps({"sandbox": {"mode": "required"}, "rules": rules}).replace('"/tmp/', f'"{tmp}/')
        paths.append(str(work.preset(preset)))
        rulebook = Forge.open("p").rulebook
        with tried_sandbox(rulebook) as sandbox:
            file_access = FileAccess.of(rulebook, sandbox.status)
            if number % 2:
                sandbox.claim_in_tmp(f"{tmp}/file")
            for name in sorted(relative_paths(dice, 15)):
                work.write(file_access.on_disk(f"{tmp}/{name}"), SECRET)
                paths.append(f"{tmp}/{name}")
            job = Job(shlex.join([sys.executable, "-I", "-S", "-c", OPEN_ALL, *paths]), "/", {})
            done = run_quietly(sandbox.begin(ToolCall("bash"), Placement(confined=True), job))
            assert done.returncode == 0, (rules, done.stderr)
            for path, kernel in zip(paths, json.loads(done.stdout), strict=True):
                verdicts = [
                    decide(rulebook, ToolCall(tool, {"path": path}), sandbox.status) for tool in ("read", "write")
                ]
                if not is_known_gap(rulebook, file_access, path):
                    assert kernel == [each.verdict == "allow" for each in verdicts], (path, rules)
                    compared.append(tuple(kernel))
    assert all(compared.count(kind) > 30 for kind in ((True, True), (True, False), (False, False)))
