import pytest
from machine import ON_LANDLOCK
from support import ROOT, forge_in


def test_the_readme_shows_the_demos_real_output(bare):
    done = forge_in(bare, "demo")
    assert (done.returncode, done.stdout.count("deny "), done.stdout.count("the kernel refuses")) == (0, 3, 1)
    readme = (ROOT / "README.md").read_text()
    assert f"```text\n{done.stdout}```" in (readme.replace("(bubblewrap)", "(Landlock)") if ON_LANDLOCK else readme)


@pytest.mark.slow
def test_without_a_sandbox_the_demo_and_the_doctor_say_why_and_claim_no_more_than_they_showed(pi):
    pi.write(pi.home / "bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1").chmod(0o755)
    pi.env["FORGE_SANDBOX_ENGINE"] = "bubblewrap"
    demo, doctor = forge_in(pi, "demo"), forge_in(pi, "doctor")
    for done in (demo, doctor):
        assert (done.returncode, "bwrap: No permissions" in done.stdout) == (0, True), done.stdout
    assert [line.removeprefix("ok").strip() for line in demo.stdout.splitlines() if line.startswith("ok")] == [
        "The model read README.md.",
        "With no sandbox, it ran no Python unasked.",
        "The gate blocked the call that named .env.",
    ]
    assert "a program that you allow can read .env" in demo.stdout
    assert ("sandbox works" in doctor.stdout, "has all your rights" in doctor.stdout) == (False, True)
    pi.write(".pi/forge/policy.yaml", "sandbox: {mode: required}")
    required = forge_in(pi, "doctor")
    assert (required.returncode, "Every command is denied" in required.stdout) == (1, True)


@pytest.mark.slow
def test_the_doctor_says_if_the_rules_do_not_use_the_sandbox(pi):
    assert "but the rules here do not turn it on" in forge_in(pi, "doctor").stdout
    pi.write(".pi/forge/policy.yaml", "sandbox: {mode: auto}")
    said = forge_in(pi, "doctor").stdout
    assert f"The sandbox works, with {'Landlock' if ON_LANDLOCK else 'bubblewrap'}" in said
    assert "do not turn it on" not in said
