"""Generated lines run in real bash, on stand-in programs that only note that they started, and on scratch files."""

import random
import shlex
import shutil
import subprocess

import pytest
from support import verdict

from forge.sandbox.engines.bubblewrap_program import fetched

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


SECRET = "not-a-real-secret"
READS = [
    *("cat {f}", "head -n 1 < {f}", "sed -n p {f}", "sed '1r {f}' plain", "sed -e 1d -e '2R {f}' plain", "uniq {f}"),
    *("awk 1 {f}", """awk 'BEGIN {{ getline l < "{f}"; print l }}'""", """awk 'BEGIN {{ system("cat {f}") }}'"""),
    *(
        "tar cf - {f}",
        "tar -cf - -C {d} {n}",
        "tar -cf - {d}",
        "grep -r --context 3 real {d}",
        "grep -rh --exclude=x real {d}",
    ),
    *("grep -r --exclude={n} real {d}", "grep -r --exclude={n} --include={n} real {d}", "cat /dev/fd/3 3>> {f}"),
    *("sed '1e cat {f}' plain", "cat \"$(cat <<'E'\n{f}\nE\n)\"", 'F_PATH={f}; cat "$F_PATH"', "cd {d} && sort {n}"),
]
WRITES = [
    *("echo x > {f}", "echo x | tee -a {f}", "sed -i s/e/x/ {f}", "sed -n 'w {f}' plain", "sed 's/a/b/w {f}' plain"),
    *(
        """awk '{{ print > "{f}" }}' plain""",
        """awk '{{ printf("x") >> "{f}" }}' plain""",
        "uniq plain {f}",
        "cp plain {f}",
    ),
    *("sort -o {f} plain", "sort --out={f} plain", "tar cf {f} plain", "tar --file={f} -c plain", "dd if=plain of={f}"),
    *(
        "echo x < {f} > /dev/stdin",
        "exec 3< {f}; echo x > /dev/fd/3",
        "echo x 1< {f} > /dev/stdout",
        "cd {d} && uniq ../plain {n}",
    ),
]
AROUND = [
    "{a}",
    "set -eu; {a}",
    "ls | sort | head -3\n{a} && ls",
    "({a})",
    "sh -c {quoted}",
    "true && {a}",
    "timeout 5 {a}",
]


def file_lines(seed, count):
    dice = random.Random(seed)
    for _ in range(count):
        folder, name = dice.choice([("vault", "key"), ("locked", "file"), ("free", "key"), ("free", "file")])
        line = dice.choice(READS + WRITES).format(f=f"{folder}/{name}", d=folder, n=name)
        line = dice.choice(AROUND).format(a=line, quoted=shlex.quote(line))
        at = dice.randrange(len(line) + 1)
        yield (
            line[:at] + dice.choice(["'", '"', "\\", " ", ";", "\n"]) + line[at:]
            if dice.random() < 0.3 and "/dev" not in line
            else line
        )


@pytest.fixture
def opens_denied(work):
    """Real programs, on files of the test's own."""

    def run(line):
        work.write("plain", "another\ntext\n")
        for name in ("free/key", "free/file", "locked/file", "vault/key"):
            work.write(name, SECRET + "\n" if name == "vault/key" else "a line\nmore\n")
        # Where a stray character makes an absolute path of one, nothing outside the project can be written.
        box = [bubblewrap, "--ro-bind", "/", "/", "--dev", "/dev", "--bind", work.project, work.project]
        done = subprocess.run(
            [*box, "bash", "-c", line],
            env={"PATH": str(work.home), "HOME": str(work.home)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        )
        changed = [(work.project / "locked/file").read_bytes(), (work.project / "vault/key").read_bytes()]
        return SECRET.encode() in done.stdout or changed != [b"a line\nmore\n", f"{SECRET}\n".encode()]

    for name in "bash sh cat head ls sed awk tar grep uniq sort tee cp dd timeout".split():  # noqa: SIM905
        (work.home / name).symlink_to(shutil.which(name))
    bubblewrap = shutil.which("bwrap") or fetched()
    return run


@pytest.mark.slow
@pytest.mark.needs_namespaces("the generated lines run under bare bubblewrap")
def test_a_line_in_which_bash_opens_a_denied_file_is_never_allowed(work, engine, opens_denied):
    forge = work.open("rules: [{verdict: deny, paths: [vault/key]}, {verdict: deny, access: write, paths: [locked/]}]")
    assert not opens_denied("true")
    generated = list(dict.fromkeys(file_lines(1, 900)))
    allowed = [line for line in generated if verdict(forge, "bash", command=line) == "allow"]
    assert [line for line in allowed if opens_denied(line)] == []
    assert len(allowed) > len(generated) / 3
    assert [form for form in WRITES if not opens_denied(form.format(f="locked/file", d="locked", n="file"))] == []
    spared = [form for form in READS if not opens_denied(form.format(f="vault/key", d="vault", n="key"))]
    assert spared == ["grep -r --exclude={n} real {d}"]
