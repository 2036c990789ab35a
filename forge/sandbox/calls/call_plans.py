"""Which rules and openings apply to one call, and the confinement that follows from them."""

from collections.abc import Sequence

from forge.base.paths import inside
from forge.policy.decision import Opening, Placement, ToolCall
from forge.policy.file_access import FileAccess
from forge.policy.match.rule import Matcher
from forge.policy.protected.other_folders import with_folders_around
from forge.sandbox.network import Network
from forge.sandbox.plan.hard_links import HardLink
from forge.sandbox.plan.mounts import Confinement, MountPlanner
from forge.sandbox.plan.scan import Found
from forge.sandbox.workspace.guard import protections_of
from forge.sandbox.workspace.protections import Protections


class CallPlans:
    """Most calls are plain `bash` calls, which share the usual planner and what it remembers."""

    def __init__(self, file_access: FileAccess, network: Network) -> None:
        self._file_access, self._rulebook, self._network = file_access, file_access.rulebook, network
        self.usual_planner = MountPlanner(file_access, self._rulebook.for_tool("bash").on_paths)
        self.usual_protections = protections_of(self._rulebook, file_access)

    def confinement(
        self,
        call: ToolCall,
        placement: Placement,
        found: Sequence[Found],
        lifted: Sequence[str] = (),
        hard_links: Sequence[HardLink] | None = None,
    ) -> Confinement:
        """Nothing is mounted in the `lifted` folders, so that git can delete them."""
        if lifted:
            found = [each for each in found if not any(inside(each.path, folder) for folder in lifted)]
            hard_links = None
        sockets = {path for path in self._network.others_unix_sockets() if self._file_access.on_disk(path) == path}
        return Confinement(
            mounts=self.planner_for(call, placement).mounts(found, sockets, hard_links),
            hosts=self._network.reachable(placement.hosts),
            local_ports=self._network.reachable_ports(placement.ports),
            has_own_ports=bool(placement.ports),
            fleeting=bool(placement.opened or lifted),
        )

    def matchers_for(self, call: ToolCall) -> list[Matcher]:
        return [each for each in self._rulebook.for_tool(call.tool).on_paths if each.covers_input(call)]

    def opened_for(self, placement: Placement) -> list[Opening]:
        return [*self._file_access.granted_paths.standing, *placement.opened]

    def planner_for(self, call: ToolCall, placement: Placement) -> MountPlanner:
        matchers, opened = self.matchers_for(call), self.opened_for(placement)
        return (
            self.usual_planner
            if self.usual_planner.is_for(matchers, opened)
            else MountPlanner(self._file_access, matchers, opened)
        )

    def protections_for(self, call: ToolCall, grants: Sequence[Opening] = ()) -> Protections:
        matchers, git_program = self.matchers_for(call), self.usual_protections.git_program
        return Protections(self._rulebook, self._file_access, matchers, git_program, grants)

    def for_it_alone(self, placement: Placement) -> Placement:
        """The placement with the paths that are opened for this call, less those that are open to every call."""
        opened = with_folders_around(placement.opened, self._rulebook.disk)
        granted_paths = self._file_access.granted_paths
        return placement._replace(opened=tuple(each for each in opened if not granted_paths.is_standing(each)))
