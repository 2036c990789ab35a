"""What is kept of a confined call between its launch and its end, and how its changes are gathered then."""

import os
from collections.abc import Callable
from typing import NamedTuple

from forge.policy.decision import ToolCall
from forge.sandbox.calls.launches import PreparedLaunch
from forge.sandbox.engines.base import Job
from forge.sandbox.index_care import IndexCare
from forge.sandbox.net.permits import Permit
from forge.sandbox.refusals import Refusal
from forge.sandbox.secrets.fake_notes import CallsFakes, FakeNote
from forge.sandbox.workspace import placeholders
from forge.sandbox.workspace.carry_over import CarryOver
from forge.sandbox.workspace.forge_files import ForgeFiles
from forge.sandbox.workspace.guard import WorkspaceGuard
from forge.sandbox.workspace.masked_checkouts import UncoveredFiles
from forge.sandbox.workspace.pending import PendingChange
from forge.sandbox.workspace.post_check import CheckFindings
from forge.sandbox.workspace.substitutes import Substitutes


class CallReport(NamedTuple):
    refused: list[Refusal]
    noticed: list[str]
    pending: list[PendingChange]
    """Changes that wait for a person's word. Each must be given to `settle`."""
    on_fakes: FakeNote = FakeNote()


class BegunCall(NamedTuple):
    call: ToolCall
    job: Job
    substitutes: Substitutes
    uncovered: UncoveredFiles
    index_care: IndexCare
    permit: Permit
    launch: PreparedLaunch
    made: list[str]
    """The empty files that were created so that an approved path had something to mount."""
    notices: list[str]
    """What Forge did to be able to start the call."""
    fakes: CallsFakes

    def finish(
        self,
        guard: WorkspaceGuard,
        forge_files: ForgeFiles,
        checked_out_outside: Callable[[str], list[PendingChange]],
        *,
        is_idle: bool,
        failed: bool,
    ) -> CheckFindings:
        """Check the disk, carry over what the call did to its private copies, and remove what it no longer needs."""
        notices = [*self.notices, *self.index_care.finish()]
        on_disk = guard.call_ends(self.call.id, is_idle=is_idle)
        held = CarryOver(self.substitutes, guard, forge_files).run()
        held.changes.extend([*self.index_care.held, *self.uncovered.changes(guard.unconfirmed)])
        # The index is compared once the private copies are on the disk. That says more of a file than the guard does.
        pulled = {change.path: change for change in checked_out_outside(self.call.id)}
        others = [change for change in on_disk.changes if change.path not in pulled]
        # Another extension's tool may start its line even after its call has ended.
        if not self.substitutes.placement.argument:
            if self.launch.kept is None:
                os.unlink(self.launch.file)
            unused = placeholders.remove_untouched(self.made)
            if failed:
                notices += unused
        return CheckFindings([*held.changes, *pulled.values(), *others], [*notices, *held.notices, *on_disk.notices])
