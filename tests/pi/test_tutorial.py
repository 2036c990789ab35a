"""The commands, prompts and preset of docs/getting-started.md do what the page says."""

import pytest
from manual import blocks
from support import eventually, processes_in, told
from tutorial import PAGE, SUMMARY, Reader

from forge.testing.reply import Reply, call


@pytest.mark.slow
def test_a_reader_gets_from_installing_through_a_question_to_an_undo(engine, far_from_tmp, model):
    reader = Reader(far_from_tmp, model)
    assert "Installed" in reader.runs_next_block()
    assert (reader.home / ".local/bin/forge").exists()
    reader.runs_next_block()
    assert "The sandbox works" in reader.runs_next_block()
    real, seen = (reader.project / ".env").read_text(), reader.runs_next_block()
    assert (seen.startswith("API_KEY="), len(seen), seen == real) == (True, len(real), False)

    summary, program = reader.project / "../notes/app.md", reader.project / "hello.py"
    with reader.in_pi() as screen:
        assert "forge: project (sandbox: " in reader.asks_for_the_greeting()
        assert told(reader).strip() == "Hello, world"

        question = reader.asks_for_the_summary()
        assert "Always allow" in question
        # The reason is too long for one row, and no word of it is cut in two.
        assert {"outside", "project,", "undo", "does", "cover"} <= set(question.split())
        assert not summary.exists()
        screen.press("Enter")
        screen.shows("The summary is saved.")
        assert summary.read_text() == SUMMARY

        reader.types_next_prompt(call("bash", command="rm hello.py"), Reply("It is gone."))
        screen.shows("1 file deleted")
        reader.types_next_prompt()
        assert "hello.py" in screen.shows("> Yes").partition("Forge: ")[2]
        assert not program.exists()
        screen.press("Enter")
        screen.shows("redo reverses")
        screen.press("C-d")
        eventually(lambda: not processes_in(reader))
    assert reader.runs_next_block() == "Hello, world\n"
    history = reader.runs_next_block()
    assert ("Delete hello.py" in history, "../notes/app.md" in history) == (True, True)

    (preset,) = blocks(PAGE, "yaml")
    path = reader.project / preset.partition("\n")[0].removeprefix("# ")
    assert path.exists()
    path.write_text(preset)
    explained = reader.runs_next_block()
    assert ("\ndeny " in explained, "I push myself." in explained, "project.yaml:5" in explained) == (True, True, True)
    assert reader.commands == reader.prompts == []
