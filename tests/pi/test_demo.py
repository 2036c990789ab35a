from support import ROOT, forge_in


def test_the_readme_shows_the_demos_real_output(bare):
    done = forge_in(bare, "demo")
    assert (done.returncode, done.stdout.count("deny ")) == (0, 5)
    assert f"```text\n{done.stdout}```" in (ROOT / "README.md").read_text()
