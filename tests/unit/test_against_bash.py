"""Generated lines run in real bash, on stand-in programs that only note that they started."""

import random
import shlex
import shutil
import subprocess

import pytest
from support import verdict

DENIED = ["bad", "bad x", "tool push", "tool -v push", "./bin/bad", "\\bad", "b''ad", '"bad"', "b\\\nad", "$'bad'"]
DENIED += ["{bad,x}", "tool >/dev/null push", "A=1 bad", "2>&1 bad", "tool pu\\sh", "${U:-bad}", "tool {push,x}"]
HARMLESS = ["good", "good bad", "tool pull", "good 'a; bad'", "good \\; bad", "good # bad", "good a#b", "echo $?"]
FORMS = [
    *(
        "{a}; {b}",
        "{a} && {b}",
        "! {a} || {b}",
        "{a} | {b}",
        "{a}\n{b}",
        "{a} & {b}",
        "{a} 2>&1 |& {b}",
        "{a} \\\n&& {b}",
    ),
    *("({a})", "{{ {a}; }} >/dev/null", "if {a}; then {b}; fi", "for v in 1; do {a}; done", "case x in x) {a};; esac"),
    *("f() {{ {a}; }}; f", "until {a}; do break; done", "[[ -n $({a}) ]]", '[ -n "$({a})" ]', "(( $({a}) + 1 ))"),
    *("good $({a})", 'good "$({a})"', "good `{a}`", 'good "`{a}`"', "good <({a})", "V=$({a})", "good ${{U:-$({a})}}"),
    *(
        "good ${{PATH/x/`{a}`}}",
        'good > "$({a})"x',
        "good <<< $({a})",
        "export V=$({a})",
        "V=($({a}))",
        "good '$({a})'",
    ),
    *(
        "good <<E\n $({a})\nE",
        "good <<E\n`{a}`\nE",
        "good <<good &&\ngood\n{a}\ngood",
        "good <<E 2>&1; {a}\nEnd\nE\n{b}",
        "good <<'E'\n{a}\nE\n{b}",
        "good <<E | {a}\nx\nE",
        "good - <<-E\n\t{a}\n\tE",
    ),
    *("env {a}", "command {a}", "time {a}", "timeout 5 {a}", "nohup {a}", "echo x | xargs {a}", "exec {a}"),
    *(
        "bash -c {quoted}",
        "eval {quoted}",
        "echo {quoted} | bash",
        "bash <<< {quoted}",
        "trap {quoted} EXIT",
        "good {quoted}",
    ),
]
NOISE = ["'", '"', "\\", "\n", "\\\n", "#", " ", ";", "`", "$", "(", ")", "{", "}", "&", "\r", "\t", "E\n", "-", "="]


def generate(dice, depth):
    if depth == 0:
        return dice.choice(DENIED if dice.random() < 0.4 else HARMLESS)
    a, b = generate(dice, depth - 1), generate(dice, dice.randrange(depth))
    return dice.choice(FORMS).format(a=a, b=b, quoted=shlex.quote(a))


def mutated(dice, line):
    """A stray character is where two parsers are most likely to part ways."""
    at = dice.randrange(len(line) + 1)
    return line[:at] + dice.choice(NOISE) + line[at:]


def lines(seed, count):
    dice = random.Random(seed)
    for _ in range(count):
        line = generate(dice, dice.randrange(1, 4))
        # A function that calls itself would never end.
        if line.count("f()") < 2:
            yield mutated(dice, line) if dice.random() < 0.5 and "f()" not in line and "until" not in line else line


@pytest.fixture
def starts_denied(work):
    note = 'echo >> "$STARTED"'
    for name, body in {"good": ":", "bad": note, "tool": f'[ "$1" = -v ] && shift; [ "$1" != push ] || {note}'}.items():
        work.write(f"bin/{name}", f"#!/bin/sh\n{body}\n").chmod(0o755)
    for name in ("bash", "env", "timeout", "nohup", "xargs"):
        (work.project / "bin" / name).symlink_to(shutil.which(name))
    started = work.home / "started"

    def run(line):
        started.unlink(missing_ok=True)
        env = {"PATH": str(work.project / "bin"), "STARTED": str(started), "HOME": str(work.home)}
        # Reading the pipes to their end also waits for whatever went to the background.
        subprocess.run(["bash", "-c", line], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        return started.exists()

    return run


@pytest.mark.parametrize("seed", [1, 2])
def test_a_line_in_which_bash_starts_a_denied_program_is_never_allowed(work, starts_denied, seed):
    forge = work.open("rules: [{verdict: deny, commands: [bad, tool push]}]")
    generated = list(lines(seed, 1000))
    allowed = [line for line in generated if verdict(forge, "bash", command=line) == "allow"]
    assert [line for line in allowed if starts_denied(line)] == []
    assert len(allowed) > len(generated) / 5
    assert all(map(starts_denied, DENIED))
