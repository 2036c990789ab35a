import json

import pytest
from support import ROOT, forge_cli

from forge.hosts.matrix import load_matrix
from forge.testing.probes import with_table


@pytest.mark.parametrize(
    ("version", "support_level"),
    [
        ("0.86.1", "unsupported"),
        ("0.87.9", "supported"),
        ("0.88.0", "unsupported"),
        ("0.99.2", "supported"),
        ("0.99.3", "unsupported"),
        ("1.11.7-beta.1", "supported"),
        ("1.12.0", "newer"),
        ("nightly", "unsupported"),
    ],
)
def test_standing(version, support_level):
    assert load_matrix().support_level(version) == support_level


def test_a_newer_pi_gets_the_newest_known_features():
    matrix = load_matrix()
    assert matrix.features_of("2.0.0") == matrix.features_of(matrix.newest)
    assert "2.0.0" in matrix.caution("2.0.0")


def test_the_commands():
    assert [forge_cli("hosts", "check", v).returncode for v in ("1.1.0", "0.86.1", "one")] == [0, 1, 2]
    assert "mcp__my-db__ping becomes mcp__my_db__ping" in forge_cli("hosts", "diff", "0.99.1", "1.10.0").stdout
    assert "Supported, but not run in tests: 0.99.0" in forge_cli("hosts").stdout


def test_the_docs_show_the_recorded_results_of_every_lane():
    results = json.loads((ROOT / "compat/probed.json").read_text())
    page = (ROOT / "docs/concepts/hosts.md").read_text()
    assert list(results) == list(load_matrix().lanes)
    assert with_table(page, results) == page


@pytest.mark.parametrize(("old", "new"), [("1.10.0", "1.10.99"), ("1.10.0", "99.0.0"), ("1.4.0", "1.0.1")])
def test_a_diff_admits_what_was_never_measured(old, new):
    text = forge_cli("hosts", "diff", old, new).stdout
    assert (f"Pi {new} was never measured" in text, "Nothing" in text) == (True, False)
    report = json.loads(forge_cli("hosts", "diff", new, old, "--json").stdout)
    assert (report["unmeasured"], "never measured" in report["warnings"][-1]) == ([new], True)


def test_a_diff_of_measured_versions_may_find_nothing():
    assert forge_cli("hosts", "diff", "1.9.1", "1.10.0").stdout.startswith("Nothing that Forge measures differs")
