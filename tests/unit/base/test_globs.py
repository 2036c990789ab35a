"""Each way of taking a pattern apart, on examples and against wcmatch, which does the matching."""

import itertools
import random
import re

import pytest
from wcmatch import glob

from forge.analysis.diff.patterns import common_path, example_paths, path_within
from forge.base import globs
from forge.importers.path_patterns import from_gitignore

PIECES = ["a", "-", "*", "?", "[", "]", "[ab]", "[!a]", "[]a]", "[[:alpha:]]", "[a\\]]", "\\*", "\\[", "\\\n"]
SEGMENTS = ["".join(pieces) for size in (1, 2) for pieces in itertools.product(PIECES, repeat=size)]
NAMES = ["".join(letters) for size in (1, 2, 3) for letters in itertools.product("ab-*[]\n", repeat=size)]


def names_matching(segment):
    return glob.globfilter(NAMES, segment, flags=glob.DOTGLOB)


def test_braces_are_expanded_and_escapes_kept():
    assert globs.alternatives("a/{b,c/{d,e}}/\\*") == ["a/b/\\*", "a/c/d/\\*", "a/c/e/\\*"]
    assert globs.alternatives("\\{a,b\\}") == ["\\{a,b\\}"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("a", False), ("{a,b}{c,d}", False), ("{a,b}{c,d,e}", True), ("{a,{1..999999999}}", True), ("{a}" * 11, True)],
)
def test_alternatives_are_counted_without_expanding_a_huge_range(pattern, expected):
    assert globs.has_too_many_alternatives(pattern, 4) is expected


def test_a_bare_name_and_a_leading_globstar_have_no_anchor():
    patterns = ["*.pem", "**/a/b", "**", "a/b", "a/", "/a", "~", ".", ".."]
    assert [each for each in patterns if not globs.is_anchored(each)] == ["*.pem", "**/a/b", "**"]


@pytest.mark.parametrize(
    ("pattern", "fixed", "rest", "folder"),
    [
        ("/a//./b/c", ["a", "b", "c"], [], "/a//./b"),
        ("../a/b*/c", ["..", "a"], ["b*", "c"], "../a"),
        ("~/a/?", ["~", "a"], ["?"], "~/a"),
        ("./a/[bc]/d", ["a"], ["[bc]", "d"], "./a"),
        ("a/{b,c}/*", ["a"], ["{b,c}", "*"], "a"),
        ("a/b\\ c/*", ["a"], ["b\\ c", "*"], "a"),
        ("**/a", [], ["**", "a"], ""),
        ("/", [], [], ""),
    ],
)
def test_the_fixed_start_ends_at_the_first_special_character(pattern, fixed, rest, folder):
    assert (globs.split_fixed(pattern), globs.fixed_folder(pattern)) == ((fixed, rest), folder)
    assert globs.is_plain(pattern) == (not rest)


def test_an_escaped_wildcard_is_none():
    assert [globs.only_match(each) for each in ("a\\*", "a\\\\*", "a\\\n", "[ab]")] == ["a*", None, "a\n", None]
    assert [globs.has_wildcard(each, "?[") for each in ("a*", "a\\?", "a?")] == [False, False, True]


def test_a_set_in_brackets_is_one_token():
    assert globs.tokens("a\\[*[]b][[:digit:]x][\\]]?") == ["a", "\\[", "*", "[]b]", "[[:digit:]x]", "[\\]]", "?"]
    assert globs.tokens("[a/b][]") == list("[a/b][]")


def test_required_text_is_the_longest_certain_run():
    assert [globs.required_text(each) for each in ("a*.pem", "id_[rd]sa", "{a,bcd}e", "*")] == [".pem", "id_", "e", ""]


def test_brackets_are_made_plain_once():
    assert globs.with_plain_brackets("[id]/\\[x\\]/*") == "\\[id\\]/\\[x\\]/*"


def test_every_reading_agrees_with_the_matcher():
    for segment in SEGMENTS:
        names, tokens = names_matching(segment), globs.tokens(segment)
        assert all(globs.required_text(segment) in name for name in names), segment
        if (only := globs.only_match(segment)) is not None:
            assert only in names, segment
            assert {name.rstrip("\n") for name in names} == {only.rstrip("\n")}, segment
        if "*" not in tokens and names:
            assert min(map(len, names)) == len(tokens), segment


def test_diff_reads_brackets_as_the_matcher_does():
    assert not path_within("/x/[[:alpha:]]", "/x/*]")
    assert not path_within("/x/[a/b]", "/x/*")
    assert common_path("/x/[[:digit:]]", "/x/7") == "/x/7"
    assert next(example_paths("/x/[[:digit:]]")) == "/x/0"


def test_an_imported_denial_that_is_too_intricate_covers_its_fixed_folder():
    assert from_gitignore("~/a/b\\ c/" + "*x" * 11, ".", restricts=True) == ("~/a/**",)


IN_PATTERNS = [
    "/",
    "/",
    "/",
    "/**/",
    "/**",
    "*",
    "*",
    "ab",
    "AB",
    ".",
    ".env",
    "?",
    "[ab]",
    "{ab,x/y}",
    "\\*",
    "\\.",
    "\\",
    "{",
]
IN_PATHS = ["/", "/", "//", "/./", "/../", "/ab/", "ab", "Ab", ".", "..", ".env", "*", "\n", "", "x/y"]


@pytest.mark.parametrize("ignores_case", [False, True])
def test_the_short_regexes_match_just_what_wcmatchs_do(ignores_case):
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | (glob.IGNORECASE if ignores_case else 0)
    dice, matches = random.Random(1), 0
    for _ in range(400):
        pieces = [["/", *dice.choices(IN_PATTERNS, k=dice.randint(0, 5))] for _ in range(dice.randint(1, 3))]
        patterns = ["".join(each) for each in pieces]
        ours = re.compile(globs.path_regex(patterns, ignores_case=ignores_case))
        theirs = re.compile("|".join(glob.translate(patterns, flags=flags, limit=0)[0]))
        for _ in range(60):
            like = (each if dice.random() < 0.6 else dice.choice(IN_PATHS) for each in dice.choice(pieces))
            path = "".join(like) + dice.choice(["", "", "", *IN_PATHS])
            assert bool(ours.match(path)) == bool(theirs.match(path)), (patterns, path)
            matches += bool(ours.match(path))
    assert matches > 2000


def test_a_segments_regex_matches_the_names_that_wcmatch_does():
    for segment in SEGMENTS:
        assert list(filter(re.compile(globs.name_regex(segment)).match, NAMES)) == names_matching(segment), segment


def test_escaping_is_wcmatchs():
    text = "".join(map(chr, range(1, 256))) + "\\\\\\"
    assert globs.escape(text) == glob.escape(text)
