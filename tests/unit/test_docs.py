"""The manual's examples are real."""

import re
import runpy

import pytest
from manual import PAGES, blocks, prose
from support import ROOT, verdict

import forge
from forge.analysis.cases import decide
from forge.analysis.offline import Project
from forge.base.errors import errors_in
from forge.config.library import Library
from forge.loading.review import review_all


@pytest.fixture
def house_rules(work):
    """The example plugin."""
    namespace = runpy.run_path(work.write("house_rules.py", blocks(ROOT / "docs/reference/plugins.md", "python")[0]))
    return type("Plugin", (), {name: value for name, value in namespace.items() if hasattr(value, "forge_impl")})


def test_every_yaml_example_loads_and_passes_its_own_tests(work, house_rules):
    # A guide shows only what to add to the preset that `forge init` writes. tests/pi/test_guides.py checks those.
    header = f"# {work.preset('extends: coding', 'project').relative_to(work.project)}\n"
    found = [(page.parent.name, block) for page in PAGES for block in blocks(page, "yaml")]
    examples = [block for folder, block in found if not (folder == "guides" and block.startswith(header))]
    paths = [work.write(example.partition("\n")[0].removeprefix("# "), example) for example in examples]
    assert len(set(paths)) == len(examples) > 10
    assert all(path.is_relative_to(work.project / ".pi/forge") for path in paths)
    project = Project.find(plugins=[house_rules])
    assert errors_in(review_all(Library(project.layout), project.extensions)) == []
    for path in work.project.glob(".pi/forge/presets/*"):
        opened = project.open(str(path))
        for case in opened.preset.model.tests:
            assert decide(opened, case).decision.verdict == case.expect


def test_the_plugin_and_embedding_examples(work, house_rules, capsys):
    page = ROOT / "docs/reference/plugins.md"
    opened = work.open(blocks(page, "yaml")[0], plugins=[house_rules])
    request = forge.Request([])
    opened.context_with_system(request)
    assert re.fullmatch(r"You are working on ticket 42\.\n\nToday is \w+day\.", request.messages[0].content)
    assert request.messages[1].text == "We use British spelling."
    assert verdict(opened, "write", content="DO NOT MERGE") == "deny"
    runpy.run_path(work.write("embedding.py", blocks(page, "python")[-1]))
    assert "Forge blocked write" in capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted({*PAGES, *ROOT.glob("*.md")}), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    linked = {contents.parent / file for file in re.findall(r"\]\(([^)#]+)", contents.read_text())}
    assert set(PAGES) - linked == {contents, ROOT / "README.md"}


def test_ci_runs_the_readmes_test_command():
    assert blocks(ROOT / "README.md", "sh")[1] in (ROOT / ".ci/run").read_text()


def test_every_public_name_loads():
    assert all(getattr(forge, name) for name in forge.__all__)
