"""A bridge that reports every verdict as it stands. It asks nobody, records nothing and runs no tool."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from forge.config.layout import Layout
from forge.config.library import AssumedLibrary, Library
from forge.hosts.pi.bridge import Bridge
from forge.policy.decision import UNOPPOSED
from forge.session.effects import Flow

if TYPE_CHECKING:
    from forge.hosts.pi import frames

UNSAVED = "FORGE_UNSAVED"
"""This variable names a JSON file of texts by path, which a dry run treats as saved. A live bridge never reads it."""


class DryRunBridge(Bridge):
    is_live = False

    def _files(self) -> tuple[Path | None, Callable[[Layout], Library]]:
        if UNSAVED not in os.environ:
            return super()._files()

        texts = json.loads(Path(os.environ[UNSAVED]).read_bytes())
        return None, partial(AssumedLibrary, files={Path(path): text for path, text in texts.items()})

    def _tool_call(self, frame: frames.CallFrame) -> Flow[frames.Verdict]:
        yield from ()  # This makes the method a flow, although it waits for nothing.
        call, judged = self._judge(frame)
        return {**self._verdict(call, judged or UNOPPOSED), "run": False}

    def _tool_missed(self, frame: frames.CallFrame) -> Flow[frames.Verdict]:
        return self._tool_call(frame)

    def _command(self, frame: frames.CommandFrame) -> Flow[None]:
        """`/forge assume-test N` enables the capabilities of the test of that number.

        `/forge inspect` reports what a preview cannot read from the request.
        """
        word, _, number = frame["text"].partition(" ")
        if word == "assume-test":
            from forge.analysis.cases import tests_of

            case = tests_of(self.forge.rulebook)[int(number)]
            self.forge.assume_capabilities(case.capabilities)
            self.forge.assume_sandbox(case.sandbox)
            self.forge.notify("Ready.")
        elif word == "inspect":
            self.forge.notify(self._inspection())
        else:
            yield from super()._command(frame)

    def _inspection(self) -> str:
        from forge.analysis.editor.live import item_sizes_of
        from forge.analysis.tools import registered, tool_statuses

        forge = self.forge
        report = {"items": item_sizes_of(forge), "tools": tool_statuses(forge), "trusted": forge.host.trusted}
        return json.dumps(report | registered(forge))
