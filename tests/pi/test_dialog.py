"""The question, in a real terminal and over RPC."""

import re

import pytest
from support import eventually, forge_in, on_oldest_and_newest, preset, processes_in, told
from terminal import Terminal

from forge.engine.answers import NO_BECAUSE
from forge.testing.reply import Reply, call

pytestmark = on_oldest_and_newest

PRESET = "rules: [{verdict: allow, commands: [ls]}, {verdict: ask, paths: [asked]}]"


@pytest.fixture
def terminal(pi, tmp_path):
    opened = []
    command = [*pi.pi.command, "--preset", "p", "Go."]
    yield lambda: opened.append(Terminal(pi, tmp_path / "tmux", command)) or opened[0]
    opened[0].tmux("kill-server")
    eventually(lambda: not processes_in(pi))


def test_in_a_terminal_it_fits_scrolls_and_escape_stops_the_run(pi, terminal):
    preset(pi, PRESET)
    content = "\n".join(f"line {number} " + "\u754c" * 60 * (number == 3) for number in range(60))
    pi.model.script += [call("write", path="asked", content=content), call("bash", command="touch a")]
    pi.model.script += [call("bash", command="touch b"), Reply("Never asked for.")]
    screen = terminal()
    first = screen.shows("Allow once")
    for text in (
        "Forge: allow write?",
        "\u2502 Asked because a rule asks about writing asked",
        "\u2502 line 0",
        NO_BECAUSE,
    ):
        assert text in first
    below = int(re.search(r"(\d+) more", first)[1])
    assert below + first.count("\u2502 ") == 63
    screen.press(*["NPage"] * 3, *["Space"] * 6)
    last = screen.shows("\u2502 line 59")
    assert ("Forge: allow write?" in last, "> Allow once" in last, f"{below} above:" in last) == (True, True, True)
    screen.press("Enter")

    screen.shows("Always allow `touch` in this project")
    screen.press(*["Down"] * 4, "Enter")
    screen.shows("What should the model do instead?")
    screen.press("Ask me later", "Enter")
    screen.shows("\u2502 touch b")
    assert told(pi).endswith("The user says: Ask me later")
    screen.press("Escape")
    eventually(lambda: forge_in(pi, "log").stdout.count("did not approve") == 2)
    screen.shows("bort")
    assert [(pi.project / name).exists() for name in ("asked", "a", "b")] == [True, False, False]
    assert len(pi.model.requests) == 3


@pytest.mark.slow
def test_in_a_terminal_a_question_about_leaving_the_sandbox_stands_out_and_starts_on_no(engine, pi, terminal):
    preset(pi, "extends: coding")
    pi.model.script.append(call("bash_escalated", command="touch narrow", reason="Needed.", hosts=["example.com"]))
    pi.model.script += [call("bash_escalated", command="touch wide", reason="Needed."), Reply("All done.")]
    screen = terminal()

    def colour_of(text):
        before = screen.tmux("capture-pane", "-p", "-e").partition(text)[0]
        return re.findall(r"\x1b\[(38;[\d;]+)m", before)[-1]

    assert "OUTSIDE" not in screen.shows("> Allow once")
    usual = colour_of("Forge: allow")
    screen.press("Enter")
    shown = screen.shows("Forge: run this unconfined, OUTSIDE the sandbox?")
    assert ("> No\n" in shown, "all your rights" in shown, colour_of("Forge: run") != usual) == (True, True, True)
    screen.press("Enter")
    screen.shows("All done.")
    assert [(pi.project / name).exists() for name in ("narrow", "wide")] == [True, False]


@pytest.mark.slow
def test_in_a_terminal_keys_that_were_meant_for_a_prompt_answer_nothing(engine, pi, terminal):
    def goes_on_after_enter(heading, *typed):
        screen.shows(heading)
        screen.press(*typed, "Enter", "Down")
        assert heading in screen.shows("> No\n")
        screen.press("Enter")

    preset(pi, "extends: coding\nrules: [{verdict: ask, paths: [first, second]}]")
    # The answer is no, so the name is never looked up.
    fetch = "(until [ -e fetch ]; do sleep 0.02; done; curl -s new.test) >/dev/null 2>&1 &"
    pi.model.script.append(call("bash", command=f"{fetch} until [ -e go ]; do sleep 0.02; done"))
    pi.model.script += [call("write", path="first", content=""), call("write", path="second", content="")]
    pi.model.script.append(Reply("All done."))
    screen = terminal()
    screen.shows("curl -s")
    screen.press("half a thought")
    screen.shows("half a thought")
    pi.write("go", "")
    goes_on_after_enter("writing first")
    goes_on_after_enter("writing second")
    assert "half a thought" in screen.shows("All done.")
    screen.press("C-u")
    pi.write("fetch", "")
    goes_on_after_enter("reach new.test?")
    assert [(pi.project / name).exists() for name in ("first", "second")] == [False, False]


def test_in_a_terminal_typing_into_a_question_takes_the_choice_off_allow(pi, terminal):
    preset(pi, PRESET)
    pi.model.script += [call("write", path="asked", content=""), Reply("All done.")]
    screen = terminal()
    screen.shows("> Allow once")
    screen.press("wait", "Enter", "Up")
    screen.shows("> No\n")
    screen.press("Enter")
    screen.shows("All done.")
    assert not (pi.project / "asked").exists()


@pytest.mark.slow
def test_over_rpc_an_approval_outlasts_the_session_and_needs_a_person(pi):
    preset(pi, PRESET)
    pi.write("asked", "old")
    edit = call("edit", path="asked", edits=[{"oldText": "old", "newText": "new"}])
    answers, dialogs = ["Always allow `touch` in this project", NO_BECAUSE, "Keep it."], []
    for replies in ([call("bash", command="touch a"), edit], [call("bash", command="touch b")]):
        with pi.start("--preset", "p") as client:
            client.on_dialog = lambda dialog: dialogs.append(dialog) or answers.pop(0)
            pi.turn(client, *replies)
    assert ("-old\n+new" in dialogs[1].title, "The user says: Keep it." in pi.model.requests[2].text) == (True, True)
    pi.model.script.append(call("bash", command="touch c"))
    pi.print_mode("--preset", "p", "Go.")
    pi.model.script.append(call("bash", command="touch d"))
    forge_in(pi, "run", "--preset", "p", "Go.")
    assert [(pi.project / name).exists() for name in "abcd"] == [True, True, False, False]
    assert ((pi.project / "asked").read_text(), len(dialogs), list(pi.model.script)) == ("old", 3, [])


@pytest.mark.slow
def test_in_a_terminal_escape_is_said_to_stop_the_run_only_during_one(engine, pi, terminal):
    preset(pi, "extends: coding\nrules: [{verdict: ask, paths: [asked]}]")
    pi.model.script += [call("write", path="asked", content="x"), Reply("All done.")]
    screen = terminal()
    screen.shows("Escape stops the run")
    screen.press("Enter")
    screen.shows("All done.")
    screen.press("/forge undo ", "Enter")
    assert "stops the run" not in screen.shows("Escape cancels")
