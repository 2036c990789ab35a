"""Gets Pi's tools, models and session state for the editor."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from functools import lru_cache
from typing import Any, Protocol

from forge.analysis.editor.workspace import Models
from forge.analysis.tools import Inventory
from forge.base.errors import ForgeError
from forge.hosts.pi.preview import Seen, ask, users_launch
from forge.hosts.rpc.client import Model, model_of
from forge.hosts.rpc.launch import Launch
from forge.hosts.rpc.skill_listing import FoundSkill, find_skills
from forge.ui.state.workers import PI, in_worker

_ANSWER_SECONDS = 30


class SessionLink(Protocol):
    """A way to put questions to the session that opened the editor."""

    def ask(self, question: str, **fields: object) -> Future[Any]: ...


class PiView:
    """What the editor knows about Pi.

    If a session opened the editor, `look` polls that session. Otherwise `learn` starts a Pi and asks it. Until one of
    them has succeeded, `inventory` holds Pi's stock tools.
    """

    def __init__(self, link: SessionLink | None, *, approve: bool) -> None:
        self._link = link
        self._approve = approve
        self.session: dict[str, Any] = {}
        """The latest result of `forge.analysis.editor.live.outlook`. It is empty without a session."""
        self.silence = ""
        """Why the session did not answer the last time, if it did not."""
        self.requests: list[str] = []
        """The two latest captured requests, the older one first."""
        self.inventory = Inventory.stock()
        self.models: list[Model] = []
        self.is_known = False
        self.obstacle = ""
        """Why Pi could not be asked for its tools and models."""
        self._skills: list[FoundSkill] | ForgeError | None = None
        self._learning = asyncio.Lock()
        self._remembered = lru_cache(maxsize=16)(self._first_request)

    @property
    def has_session(self) -> bool:
        return self._link is not None

    @property
    def thinking_levels(self) -> Models | None:
        """What a workspace needs to know of Pi's models. It is None until Pi has been asked."""
        return {f"{each.provider}/{each.id}": each.thinking_levels for each in self.models} if self.is_known else None

    async def _ask(self, question: str, **fields: object) -> Any:
        assert self._link
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._link.ask(question, **fields)), _ANSWER_SECONDS)
        except TimeoutError:
            raise ForgeError("Pi does not answer. Check that it is still running.") from None

    async def look(self) -> bool:
        """Fetch the session's state, and return whether it has changed."""
        if not self._link:
            return False
        before = (self.session, self.silence)
        try:
            seen = await self._ask("look", captured=self.session.get("capture", (False, 0))[1])
        except ForgeError as problem:
            self.silence = str(problem)
        else:
            *state, request = seen["capture"]
            if request and request not in self.requests[-1:]:
                self.requests = [*self.requests[-1:], request]
            self.session, self.silence, self.is_known = seen | {"capture": state}, "", True
            self.inventory, self.models = Inventory.of(seen, seen["sources"]), list(map(model_of, seen["models"]))
        return before != (self.session, self.silence)

    async def act(self, command: str, seen: str | None) -> str:
        """Run a slash command in the session. If `seen` is given, the session must still be at that revision."""
        name, _, text = command.partition(" ")
        return str(await self._ask("act", name=name, text=text, seen=seen))

    async def learn(self, *, again: bool = False) -> None:
        """Without a session, start a Pi and ask for its tools and models. This is tried once, unless `again` is set."""
        async with self._learning:
            if self.has_session or ((self.is_known or self.obstacle) and not again):
                return
            try:
                seen = await in_worker(PI, lambda: ask(self._launch(), "none", unsaved={}))
            except ForgeError as problem:
                self.obstacle = str(problem)
            else:
                self.inventory, self.models, self.is_known, self.obstacle = seen.inventory, seen.models, True, ""

    async def skills(self, *, again: bool = False) -> list[FoundSkill] | ForgeError:
        """Return the skills that Pi finds, or why it cannot say. It is asked once, unless `again` is set."""
        async with self._learning:
            if self._skills is None or again:
                try:
                    self._skills = (await in_worker(PI, lambda: find_skills(self._launch()))).skills
                except ForgeError as problem:
                    self._skills = problem
            return self._skills

    def _launch(self) -> Launch:
        if not self.has_session:
            return users_launch(approve=self._approve)
        if not self.session.get("launch"):
            raise ForgeError("This Pi cannot start another.")
        return Launch(**self.session["launch"])

    def _first_request(self, preset: str, unsaved: tuple[tuple[str, str], ...], _moment: object) -> Seen:
        return ask(self._launch(), preset, unsaved=dict(unsaved))

    def first_request(self, preset: str, unsaved: Mapping[str, str], moment: object) -> Seen:
        """Return the first request that Pi would make under `preset` with the `unsaved` texts.

        Finding out means starting a Pi, which is slow, so an answer is reused for as long as `moment` stays the same.
        """
        return self._remembered(preset, tuple(unsaved.items()), (moment, repr(self.session.get("launch"))))
