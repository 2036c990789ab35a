"""Works out, before each call, which real values the proxy may put in the place of the fakes that the call sees."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from forge.base.git import read_config
from forge.masking.stand_ins import MaskedText, Secret
from forge.policy.file_access import FileAccess, Level
from forge.sandbox.net.credentials import Credential
from forge.sandbox.plan.mounts import Confinement, Mount

if TYPE_CHECKING:
    from forge.sandbox.secrets.registry_tokens import OwnSettings
    from forge.sandbox.secrets.trust import SessionTrust


class CredentialSupply:
    def __init__(self, file_access: FileAccess, folder: str) -> None:
        """Commands are shown `folder`, for the certificates that they must trust."""
        self._file_access, self._folder = file_access, folder
        self._settings = file_access.rulebook.sandbox_settings
        self.faked_names: set[str] | None = None
        """The variables and keys for which some call has seen a fake. None before the first call."""
        self.trust: SessionTrust | None = None
        """Made for the first call that has a credential. Most sessions have none, and need not load its library."""

    def _is_own(self, path: str) -> bool:
        in_reach = self._file_access.in_reach
        return path.startswith("/") and not (in_reach(os.path.normpath(path)) or in_reach(os.path.realpath(path)))

    def _own_settings(self, env: Mapping[str, str]) -> "OwnSettings":
        from forge.sandbox.secrets.registry_tokens import OwnSettings

        rulebook = self._file_access.rulebook
        return OwnSettings(env, str(rulebook.layout.home), rulebook.disk, self._is_own)

    def note_fakes(self, masked: Mapping[str, MaskedText]) -> None:
        names = {secret.name for each in masked.values() for secret in each.secrets}
        self.faked_names = names.union(self.faked_names or ())

    def for_call(self, env: Mapping[str, str], masked: Mapping[str, MaskedText]) -> list[Credential]:
        """`env` holds the person's real variables. `masked` has the call's by their names, and its files by path."""
        self.note_fakes(masked)
        secrets = list(dict.fromkeys(secret for each in masked.values() for secret in each.secrets))
        if not secrets:
            return []
        found = [*self._listed(secrets), *self.registry_tokens(env, masked)]
        if found and self.trust is None:
            from forge.sandbox.secrets.trust import SessionTrust

            self.trust = SessionTrust(self._own_settings(env), self._git_bundles(), self._folder)
        return found

    def _listed(self, secrets: Sequence[Secret]) -> Iterable[Credential]:
        for name, hosts in self._settings.credentials.items():
            behind = {each.fake: each.value for each in secrets if each.name == name}
            # After `cp .env worktree/`, the copy's value is itself a fake. Only one of the same name is followed, or
            # a command could have any secret sent to these hosts.
            reals = {fake: behind.get(value, value) for fake, value in behind.items()}
            for host in hosts:
                approval = self._settings.approval_for(name, host)
                yield from (Credential(name, real, fake, host, approval=approval) for fake, real in reals.items())

    def registry_tokens(self, env: Mapping[str, str], masked: Mapping[str, MaskedText]) -> list[Credential]:
        """The tokens that the person's own settings tie to a registry, which need no entry in a preset."""
        from forge.sandbox.secrets.registry_tokens import registry_tokens

        def secrets_in(source: str) -> Sequence[Secret]:
            if source not in masked and source.startswith("/"):
                source = self._file_access.as_seen(os.path.realpath(source))
            return masked[source].secrets if source in masked else ()

        return registry_tokens(self._own_settings(env), secrets_in)

    def _git_bundles(self) -> list[str]:
        rulebook, file_access = self._file_access.rulebook, self._file_access
        config = read_config(file_access.repository, file_access.top, str(rulebook.layout.home), rulebook.disk)
        return [each.value for each in config.settings if (each.section, each.name) == ("http", "sslcainfo")]

    def trusting(self, confinement: Confinement, env: Mapping[str, str]) -> tuple[Confinement, dict[str, str]]:
        """Return a call's mounts and variables, with what makes its programs trust the proxy, if they need to."""
        if self.trust is None:
            return confinement, dict(env)
        variables = self.trust.variables(env)
        shown = Mount(self._folder, Level.READ_ONLY, "folder", self._folder)
        return confinement.with_mounts([shown]), {**env, **variables}
