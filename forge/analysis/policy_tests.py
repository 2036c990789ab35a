"""Which policies have tests, and what each one's tests are held against."""

from collections.abc import Iterator
from functools import partial

from forge.config.document import Document
from forge.config.layout import Layout
from forge.config.library import Library
from forge.config.lineage import lineage
from forge.config.snapshot import Snapshot
from forge.engine import Forge
from forge.session.selection import NONE


class _OneLineage(Library):
    def __init__(self, layout: Layout, snapshot: Snapshot, policy: Document) -> None:
        super().__init__(layout, snapshot)
        self._policy = policy

    def policies(self) -> list[Document]:
        return lineage(self, self._policy)


def extended_policies(forge: Forge) -> Iterator[tuple[Document, Forge]]:
    """Each that has tests, with a Forge under it and its own ancestors only: an heir may well be stricter."""
    library, seen = forge.session.setup.library, {each.path for each in forge.policies if not each.heir}
    for policy in forge.policies:
        if policy.model.tests and policy.path not in seen:
            seen.add(policy.path)
            alone = partial(_OneLineage, snapshot=library.snapshot, policy=policy)
            yield policy, Forge.open(NONE, forge.layout.cwd, library=alone)
