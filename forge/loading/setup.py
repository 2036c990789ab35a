"""Reading a choice of preset, with everything that applies beside it, into a `Setup`."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from forge.base.errors import ConfigError, Diagnostic, Origin, error, errors_in
from forge.base.fs import Disk
from forge.config.auto_activate import automatic_files, candidate_in, candidates_around, profile_preset
from forge.config.document import Document
from forge.config.layout import Layout
from forge.config.library import PRESETS, PROFILES, Library
from forge.config.models import Profile
from forge.config.node import origin_of
from forge.config.presets import LoadedPreset, load_preset
from forge.policy.rulebook import Rulebook
from forge.prompt.facts import Extensions
from forge.prompt.lint import lint

NONE = "none"


class Choice(NamedTuple):
    """Which preset to use. If both fields are None, nothing was chosen. A `preset` of "none" is a choice of none."""

    preset: str | None = None
    overlay: str | None = None
    """A project's preset that restricts the user's automatic one."""


def chosen(selector: str) -> Choice:
    return Choice(NONE if selector.strip() in (NONE, "off") else selector)


class AutomaticChoice(NamedTuple):
    """The choice that `autoActivate` makes."""

    choice: Choice
    profile: Document | None = None
    """The profile that makes it, if one does."""
    notices: tuple[str, ...] = ()
    """What a person should be told of the other automatic presets, which only restrict."""


class Setup(NamedTuple):
    """Everything that was read at one activation."""

    choice: Choice
    library: Library
    rulebook: Rulebook

    @classmethod
    def empty(cls, choice: Choice, layout: Layout, disk: Disk) -> "Setup":
        return cls(choice, Library(layout), Rulebook.of(None, (), layout, disk))

    def remembered_files(self, profile: Document | None = None) -> list[str]:
        """The paths of the files in force that are gone, and whose remembered copies are used."""
        documents = [profile] if profile else []
        documents += [document for loaded in self.rulebook.presets for document in loaded.documents]
        documents += self.rulebook.policies
        return [each.path for each in documents if self.library.snapshot.is_remembered(each.path)]


class PolicyError(ConfigError):
    """A policy is broken. Policies apply under every preset and under none, so no other choice avoids this error."""


class UntrustedProject(ConfigError):
    """The files may be sound, but they belong to a project that Pi does not trust."""


def require_policies(library: Library) -> list[Document]:
    try:
        policies = library.policies()
    except ConfigError as problem:
        raise PolicyError(*problem.diagnostics) from problem
    if problems := errors_in(found for document in policies for found in document.diagnostics):
        raise PolicyError(*problems)
    return policies


def model_of(profile: Profile) -> str:
    return f"{profile.model.provider}/{profile.model.id}"


def model_refusal(profile: Profile, *, has_model: bool) -> Diagnostic:
    """Why Pi cannot apply a profile: it lacks the model, or else the model lacks the thinking level."""
    if has_model:
        message = f"{model_of(profile)} does not offer the thinking level {profile.thinking_level}."
        return error(profile.at("thinking_level"), message)
    message = f"Pi does not know {model_of(profile)} or has no credentials for it. See `pi --list-models`."
    return error(profile.at("model"), message)


def prompt_findings(preset: LoadedPreset, extensions: Extensions, layout: Layout) -> Iterator[Diagnostic]:
    return lint(preset.model, extensions.slots, extensions.macros, layout.cwd)


@dataclass(frozen=True)
class SetupLoader:
    """Loads the whole of a choice, or raises `ConfigError`.

    The defaults suit the offline commands, which have no host.
    """

    layout: Layout
    library: Library
    extensions: Extensions
    disk: Disk = field(default_factory=Disk)
    trusted: bool = True
    """Whether the host trusts the project."""
    host_version: str = ""
    skills: Mapping[str, str] = field(default_factory=dict)
    """The file of each skill that the host has loaded, by the skill's name."""
    host_folder: str = ""

    def load(self, choice: Choice) -> Setup:
        policies = require_policies(self.library)
        preset = None
        if choice.preset is not None and choice.preset != NONE:
            preset = self.open_preset(choice.preset)
            self.require_trust(preset.documents)
            self._require_host(preset)
        overlays = self._overlays(choice, preset)
        by_profile = preset is not None and bool(preset.model.sandbox.env) and self._has_automatic_profile(preset)
        rulebook = Rulebook.of(preset, policies, self.layout, self.disk, overlays, has_automatic_profile=by_profile)
        _require_utf8(rulebook)
        exact = Choice(preset.key if preset else choice.preset, overlays[0].key if overlays else None)
        rulebook = rulebook.with_host_files(self.host_folder, self.skills)
        return Setup(exact, self.library, rulebook.with_skills(self.skills))

    def automatic(self) -> AutomaticChoice:
        users = candidate_in(self.library, "global")
        candidates = list(candidates_around(self.library))
        if users:
            candidates.insert(0, users)
        if not candidates:
            return AutomaticChoice(Choice())
        winner = candidates[0]
        self.require_trust([winner.source])
        selector = winner.preset.key if winner.preset else NONE
        keys = dict.fromkeys(each.preset.key for each in candidates if each.preset)
        others = [key for key in keys if key != selector]
        active = f"your {winner.source.key}" if users else winner.source.key
        notices = tuple(f"Forge: {active} is active, and {key} restricts it further." for key in others)
        return AutomaticChoice(Choice(selector, others[0] if others else None), winner.profile, notices)

    def _has_automatic_profile(self, preset: LoadedPreset) -> bool:
        """Whether a project's profile would choose this preset if nobody chose one."""
        for place in self.layout.places:
            for kind, document in automatic_files(self.library, place):
                with suppress(ConfigError):
                    named = profile_preset(self.library, document) if kind is PROFILES else None
                    if named and named.path == preset.source.path:
                        return True
        return False

    def open_preset(self, selector: str) -> LoadedPreset:
        preset = load_preset(self.library, self.library.select(PRESETS, selector))
        if problems := errors_in(prompt_findings(preset, self.extensions, self.layout)):
            raise ConfigError(*problems)
        return preset

    def require_trust(self, documents: Iterable[Document]) -> None:
        for document in documents:
            if not self.trusted and (document.scope == "project" or self.layout.place_of(document.path)):
                message = "Pi does not trust this project. Start Pi with --approve, or with --preset none."
                raise UntrustedProject(error(Origin(document.path, 1), message))

    def _require_host(self, preset: LoadedPreset) -> None:
        if preset.model.hosts and self.host_version:
            from forge.config.versions import in_range

            if not in_range(self.host_version, preset.model.hosts):
                wanted = " or ".join(preset.model.hosts)
                message = f"this preset needs Pi {wanted}, and this is {self.host_version}. Change Pi or `hosts`."
                raise ConfigError(error(preset.model.at("hosts"), message))

    def _overlays(self, choice: Choice, active: LoadedPreset | None) -> list[LoadedPreset]:
        """The presets that restrict the active one.

        A choice names only the first of them. If it names one, the automatic presets of all surrounding projects apply
        too.
        """
        if not choice.overlay:
            return []
        first = self.open_preset(choice.overlay)
        loaded = {self.layout.here(Path(each.source.path)) for each in (active, first) if each}
        others = {each.preset.key: each.preset for each in candidates_around(self.library) if each.preset}
        rest = [key for key, document in others.items() if self.layout.here(Path(document.path)) not in loaded]
        return [first, *map(self.open_preset, rest)]


def _require_utf8(rulebook: Rulebook) -> None:
    """Refuses non-ASCII path patterns unless Python reads file names as UTF-8.

    Forge's own programs always do. A program that embeds Forge may not, and would misread names on disk.
    """
    if sys.getfilesystemencoding() != "utf-8":
        for pattern in (pattern for matcher in rulebook.owners for pattern in matcher.rule.paths):
            if not pattern.isascii():
                message = "this path cannot be matched in a locale that is not UTF-8. Start Python with -X utf8."
                raise ConfigError(error(origin_of(pattern), message))
