"""One session's sandbox, and each call in it from launch to report."""

import itertools
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from forge.base.git import RepositoryFinder
from forge.base.paths import inside
from forge.policy.approvals import Approval, grants_in, hosts_in, ports_in
from forge.policy.decision import GitCommand, Placement, ToolCall
from forge.policy.file_access import FileAccess
from forge.policy.private_tmp import TMP
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import SandboxStatus
from forge.policy.toolset import ESCALATION_TOOL
from forge.sandbox import environment, foresight, other_owners
from forge.sandbox.caches.provider import CacheProvider, Provided
from forge.sandbox.calls.begun_call import BegunCall, CallReport
from forge.sandbox.calls.call_plans import CallPlans
from forge.sandbox.calls.copy_folders import CopyFolders
from forge.sandbox.calls.launches import Launches
from forge.sandbox.consent import Consent, NobodyToAsk
from forge.sandbox.diagnosis import Diagnosis, Evidence
from forge.sandbox.engines import faults
from forge.sandbox.engines.base import CommandLine, Engine, Job, StartedCommand, Unavailable, WrongSetting, short_name
from forge.sandbox.engines.select import select_engine
from forge.sandbox.engines.self_test import trial_place
from forge.sandbox.index_care import IndexCare, IndexMemory
from forge.sandbox.limits import Limiter
from forge.sandbox.live.running_view import Launched, covers_in
from forge.sandbox.net import node_proxy, proxy
from forge.sandbox.net.permits import Permit
from forge.sandbox.network import Network
from forge.sandbox.outside_checkouts import OutsideCheckouts
from forge.sandbox.plan.hard_links import HardLinks
from forge.sandbox.plan.mounts import Confinement, SandboxError
from forge.sandbox.plan.tool_folders import ToolFolders
from forge.sandbox.secrets.credential_supply import CredentialSupply
from forge.sandbox.secrets.fake_notes import CallsFakes, FakeNotes
from forge.sandbox.secrets.stand_in_files import StandInFiles
from forge.sandbox.signing import service as signing
from forge.sandbox.temp_folder import SessionFolder, share_pi_files
from forge.sandbox.workspace import placeholders
from forge.sandbox.workspace.cleanup import Cleanup
from forge.sandbox.workspace.forge_files import Compare, ForgeFiles, cannot_compare
from forge.sandbox.workspace.guard import WorkspaceGuard
from forge.sandbox.workspace.incoming import Incoming
from forge.sandbox.workspace.leftovers import markers_folder
from forge.sandbox.workspace.masked_checkouts import UncoveredFiles
from forge.sandbox.workspace.pending import Answer, PendingChange, settle
from forge.sandbox.workspace.substitutes import Substitutes
from forge.sandbox.workspace.worktree_removal import (
    LiftedFiles,
    kept_from_removal,
    removed_worktrees,
)

if TYPE_CHECKING:
    from forge.sandbox.live.watcher import ViewWatcher

_TRIES_AGAIN = "Forge tries again at the next command."
_NO_FOLDER = "Make that folder writable, or set XDG_CACHE_HOME to one that is."


class SandboxRunner:
    """Joins an engine, the network and the workspace guard under one rulebook.

    `begin` returns a command line for the host to run, and `end` reports on it. Whatever it leaves on the disk has
    been told to the clean-up process first, so that a kill at any moment is undone.
    """

    def __init__(
        self,
        rulebook: Rulebook,
        *,
        session_id: str = "",
        was_live: bool = False,
        compare: Compare = cannot_compare,
        consent: Consent | None = None,
        notify: Callable[[str], None] = lambda text: None,
    ) -> None:
        """Nothing is made on the disk before `start`. `was_live` says that this session has had a sandbox before."""
        self._session_folder = SessionFolder(session_id)
        self.folder = self._session_folder.launch
        """This process's own folder, which no command can see. It is removed when the sandbox ends."""
        self._was_live = was_live
        self.rulebook = rulebook
        self.consent = consent or NobodyToAsk()
        self.engine: Engine | None = None
        self._caches: CacheProvider | None = None
        self.limiter: Limiter | None = None
        self._launches: Launches | None = None
        self.network = Network(rulebook, self.consent, notify)
        self._signing = signing.SigningService(rulebook, self.consent, self.folder)
        self.warnings: list[str] = []
        self._cleanup = Cleanup(self.folder, markers_folder(rulebook.layout))
        self._matchers = rulebook.for_tool("bash").on_paths
        self._running: dict[str, BegunCall] = {}
        self._outside: dict[str, OutsideCheckouts] = {}
        self._copies = CopyFolders(self.folder)
        self._forge_files = ForgeFiles(compare)
        self._index_memory = IndexMemory()
        self._has_detached_calls = False
        self._notify = notify
        self._views: ViewWatcher | None = None
        self._fake_notes = FakeNotes(str(rulebook.layout.root))
        self._numbers = itertools.count()
        self._lay_out(SandboxStatus(tmp=self._session_folder.tmp))

    def _lay_out(self, status: SandboxStatus) -> None:
        """Build the parts that map paths. They depend on what the engine makes of /tmp."""
        self.status = status
        self._file_access = FileAccess.of(self.rulebook, self.status)
        self._plans = CallPlans(self._file_access, self.network)
        self._stand_ins = StandInFiles(self._file_access, os.path.join(self.folder, "stand-ins"))
        self._credentials = CredentialSupply(self._file_access, os.path.join(self.folder, "trust"))
        self.guard = WorkspaceGuard(self._plans.usual_protections, self._plans.usual_planner, self._cleanup)

    def start(self) -> None:
        """Starts afresh, with the first engine that passes the self-test. If none does, `status` says why."""
        self._stop_engine()
        try:
            self._start_engine()
        except (Unavailable, OSError, subprocess.SubprocessError) as fault:
            self._stop_engine()
            # A machine on which a sandbox has worked can run one, whatever has gone wrong now.
            is_passing = self._was_live or (
                fault.is_passing if isinstance(fault, Unavailable) else faults.is_passing(fault)
            )
            remedy = fault.remedy if isinstance(fault, Unavailable) else _NO_FOLDER
            if is_passing and not isinstance(fault, WrongSetting):
                remedy = _TRIES_AGAIN
            self.status = self.status._replace(problem=faults.describe(fault), remedy=remedy, is_passing=is_passing)
        else:
            self._was_live = True
            self.status = self.status._replace(problem=None, remedy="", is_passing=False)

    def _start_engine(self) -> None:
        self._session_folder.hold()
        self._cleanup.keep_running()
        project = str(self.rulebook.layout.root)
        with trial_place(self.folder, project, partial(self._cleanup.set, "scratch")) as place:
            self.engine = select_engine(self.rulebook, self._file_access, self.folder, self._cleanup.lifeline, place)
        folder = self._session_folder
        status = SandboxStatus(tmp=folder.tmp, enforces=self.engine.enforces)
        if status.enforces.shared_tmp:
            # In a project that holds /tmp, a temporary folder there would be part of the project.
            tmp = folder.tmp if inside(TMP, self._file_access.top) else folder.move_to_shared_tmp()
            status = status._replace(tmp=tmp, own_names=folder.made_names)
        if (status.tmp, status.enforces) != (self.status.tmp, self.status.enforces):
            self.guard.close()
            self._lay_out(status)
        self.status = self.status._replace(engine=short_name(self.engine))
        self._caches = CacheProvider(self.rulebook, self._file_access, self.engine, self._cleanup, self._is_idle)
        self.limiter = Limiter(self.rulebook.sandbox_settings, self.engine)
        self._launches = Launches(self.engine, self.limiter)
        if view := self._file_access.view:
            self._cleanup.set("mount_points", [view.folder + path.removeprefix(TMP) for path in view.carried])
            # Without these, the search for secrets before a first `read` would not reach a project in /tmp.
            # If a link is in the way, the first command is refused for it.
            with suppress(SandboxError):
                placeholders.make_mount_points(self._file_access)
        self.warnings += self.network.start(self.engine, {signing.PORT: self._signing.serve})
        if self.engine.caveat:
            self.warnings.append(self.engine.caveat)
        if "root" in self.engine.lacks:
            self.warnings += other_owners.warnings_on(project)

    def _stop_engine(self) -> None:
        self.network.stop()
        engine, self.engine = self.engine, None
        if engine:
            engine.stop()
        for part in (self._views, self._caches, self.limiter):
            if part:
                part.close()
        self._views, self._caches, self.limiter, self._launches = None, None, None, None

    def keep_alive(self) -> None:
        """Note that the session is in use, and replace its folder or its clean-up process if either is gone."""
        if self.engine is None:
            return
        if not self._session_folder.is_intact():
            self.start()
        self._session_folder.note_use()
        self.guard.follow_git_settings()
        # If no process can be started now, `begin` meets the same fault and refuses the command.
        with suppress(OSError):
            self._cleanup.keep_running()

    def plan(self, call: ToolCall, placement: Placement) -> Confinement:
        return self._plans.confinement(call, placement, self.guard.prepare(placement.opened))

    def plan_caches(self) -> Provided | None:
        """How a plain `bash` call would get the person's package caches, or None if there is no sandbox."""
        found = self.guard.prepare(())
        confinement = self._plans.confinement(ToolCall("bash"), Placement(confined=True), found)
        return self._caches.provide(confinement, found, self._matchers, {}) if self._caches else None

    def waiting_names(self, call: ToolCall, placement: Placement) -> list[str]:
        """The entries of a project's `env` that would give this call a real value, if they had the person's yes."""
        settings = self.rulebook.sandbox_settings
        if settings.kept_names == settings.listed_names:
            return []
        if self._credentials.faked_names is None:
            found = self.guard.prepare(())
            planned = self._plans.confinement(call, placement, found)
            self._credentials.note_fakes(self._stand_ins.wanted(planned, found, self._matchers, ()))
            self._credentials.note_fakes(environment.masked_variables(os.environ, settings))
        return settings.waiting_for(self._credentials.faked_names or ())

    def admit(self, approvals: Sequence[Approval], *, are_in_force: bool, can_ask: bool) -> None:
        """Take in the project's stored approvals. Those that are not in force still say where the model has written."""
        given = approvals if are_in_force else ()
        self.rulebook.sandbox_settings.requests.given = {(each.kind, each.entry) for each in approvals if can_ask}
        self.network.admit(hosts_in(given), ports_in(given), can_ask=can_ask)
        self._file_access.granted_paths.set_stored(grants_in(approvals), are_in_force=are_in_force)
        self.guard.open_folders()

    def foresee(self, call: ToolCall, placement: Placement) -> Incoming:
        """What a confined line's git commands would do to protected files. This changes nothing."""
        grants = self._plans.for_it_alone(placement).grants
        # Another extension's tool starts its line at any later time, so it gets no copies.
        can_copy = self.engine is not None and self.engine.can_substitute and not placement.argument
        with self.guard.as_if_open(grants):
            protections = self._plans.protections_for(call, grants)
            return foresight.confined(
                placement, protections, self._forge_files, self.guard.scan, self.guard.history, can_copy=can_copy
            )

    def foresee_outside(self, call: ToolCall, placement: Placement) -> Incoming:
        return foresight.outside(placement, self._plans.protections_for(call), self._forge_files)

    def watch_outside(self, call: ToolCall, placement: Placement) -> None:
        """Note what git tracks before a line's outside commands run. `end` or `end_outside` compares it."""
        protections = self._plans.protections_for(call)
        if call.tool == ESCALATION_TOOL:
            # Any program in an escalated line may run git.
            commands = (*placement.outside_git_commands, GitCommand(None, (None,)))
            placement = placement._replace(outside_git_commands=commands)
        self._outside[call.id] = OutsideCheckouts(placement, protections, self._forge_files, self.guard.scan)

    def end_outside(self, call: str) -> list[PendingChange]:
        """What git has checked out outside the sandbox that the decision on the call did not cover."""
        watched = self._outside.pop(call, None)
        changes = watched.changes() if watched else []
        for change in changes:
            self.guard.unconfirmed.add(change.path, f"{change.summary}.")
            self.guard.accept(change.path)
        return changes

    def begin(self, call: ToolCall, placement: Placement, job: Job) -> CommandLine:
        """Prepare a confined call and return its command line. Every `begin` that returns needs an `end`."""
        launch = self.begin_or_start(call, placement, job._replace(host_can_attach=False))
        assert isinstance(launch, CommandLine)
        return launch

    def begin_or_start(self, call: ToolCall, placement: Placement, job: Job) -> CommandLine | StartedCommand:
        """As `begin`, but if the host can attach to a command, one that may use the kept sandbox is started there."""
        try:
            self._cleanup.keep_running()
            try:
                return self._begin(call, placement, job)
            except BrokenPipeError:
                # The init process has died, so the engine is started afresh for one more try.
                self.start()
                return self._begin(call, placement, job)
        except (OSError, subprocess.SubprocessError) as fault:
            cause = faults.describe(fault)
            raise SandboxError(
                f"Forge did not run this, as it cannot set up the sandbox: {cause}. {_TRIES_AGAIN}"
            ) from fault

    def begin_elsewhere(self, call: ToolCall, placement: Placement, job: Job) -> CommandLine:
        """As `begin`, for a tool that starts the line itself, at any later time and with any variables."""
        cwd = self._file_access.as_seen(os.path.abspath(job.cwd))
        launch = self.begin(call, placement, job._replace(cwd=cwd, starts_later=True))
        self._has_detached_calls = True
        script = f"{self._running[call.id].launch.file}.sh"
        variables = [f"{name}={value}" for name, value in launch.env.items()]
        line = shlex.join(["exec", "/usr/bin/env", "-i", *variables, launch.shell, "-c", launch.line])
        with open(script, "xb") as file:
            file.write(os.fsencode(line))
        # The tool shows this line to people. The label must mean nothing to any shell.
        label = " ".join(re.findall(r"[A-Za-z0-9./_-]+", job.command[:200]))
        return CommandLine(f"{launch.shell} {script} {label}", {})

    def _begin(self, call: ToolCall, placement: Placement, job: Job) -> CommandLine | StartedCommand:
        if self.engine is None or self._caches is None or self._launches is None:
            raise SandboxError(f"The sandbox cannot start: {self.status.problem}. {self.status.remedy}")
        is_idle, notices = self._is_idle(), list[str]()
        if self.limiter and not is_idle and (notices := self.limiter.make_room()):
            is_idle = self._is_idle()
        if moved := next((each.path for each in placement.grants if os.path.realpath(each.path) != each.path), None):
            raise SandboxError(f"Forge did not run this, because {moved} became a link after it was judged.")
        placement = self._plans.for_it_alone(placement)
        may_keep = self._launches.expect(placement, job, is_idle=is_idle)
        self.share(job.command)
        made = placeholders.create_opened(placement.opened, self._plans.planner_for(call, placement), self._file_access)
        found, protections = self.guard.prepare(placement.opened), self._plans.protections_for(call, placement.grants)
        lifted = removed_worktrees(placement.git_commands, protections)
        # The files may have changed since the line was judged.
        if obstacle := next(kept_from_removal(lifted, found, protections), None):
            raise SandboxError(f"Forge did not run this: {obstacle.sentence}.")
        file = os.path.join(self.folder, f"call-{next(self._numbers)}")
        env = environment.confined_environment(job.env, self.rulebook, self._file_access)
        uncovered = UncoveredFiles(placement, protections, self.guard.history)
        links, repositories = HardLinks.of(self._file_access).to(found), RepositoryFinder(self.rulebook.disk)
        planned = uncovered.left_open_in(self._plans.confinement(call, placement, found, lifted, links))
        opened, matchers = self._plans.opened_for(placement), self._plans.matchers_for(call)
        stand_ins = {}
        if self.engine.enforces.stand_ins:
            stand_ins = self._stand_ins.wanted(planned, found, matchers, opened, links, repositories)
        with_caches = self._caches.provide(planned, found, matchers, env, stand_ins)
        substitutes = Substitutes(
            protections,
            self.guard,
            placement,
            with_caches.confinement,
            job._replace(env=with_caches.env),
            self._copies.for_call(file, may_keep=may_keep),
            self._stand_ins,
        )
        substitutes.mount(self.engine, stand_ins, repositories, may_write=not placement.argument)
        index_care = IndexCare(substitutes, self.guard, self.engine, f"{file}-git", self._index_memory)
        index_care.prepare()
        fakes = environment.fakes_of(job.env, stand_ins, self.rulebook.sandbox_settings)
        confinement, inner = self._with_credentials(job, substitutes, fakes, is_idle=is_idle)
        permit = self.network.call_begins(call, placement, is_idle=is_idle)
        inner = self._with_services(call, placement, job, inner, confinement, permit)
        with ExitStack() as on_failure:
            on_failure.callback(self._signing.end, call)
            on_failure.callback(self.network.call_ends, permit)
            launch = self._launches.prepare(confinement, inner, file, permit, may_keep=may_keep)
            on_failure.callback(self._launches.end, launch, self._is_idle)
            expected = foresight.expected_changes(placement, protections)
            self.guard.call_begins(call.id, found, expected, LiftedFiles(lifted, found, protections), placement.grants)
            on_failure.pop_all()
        uncovered.note_in(self.guard.unconfirmed)
        notices = [*notices, *uncovered.notices_on(job.command), *ToolFolders.of(self._file_access).take_notices()]
        self._running[call.id] = BegunCall(
            call, job, substitutes, uncovered, index_care, permit, launch, made, notices, fakes
        )
        if watcher := self._watcher(self.engine):
            covers, left_open = covers_in(planned, stand_ins), [*lifted, *uncovered.paths]
            may_start_again = bool(placement.argument)
            launched = Launched(job, launch.file, matchers, opened, covers, confinement, left_open, may_start_again)
            watcher.call_begins(call.id, launched)
        if launch.kept:
            launch.kept.start(inner)
        return launch.for_host

    def _with_services(
        self, call: ToolCall, placement: Placement, job: Job, inner: Job, confinement: Confinement, permit: Permit
    ) -> Job:
        """Add to the `inner` job the variables that lead to the proxy and to the signing of commits."""
        assert self.engine
        url = proxy.url_for(permit, self.engine.proxy_port)
        env = environment.with_proxy(inner.env, url, self.rulebook)
        env |= node_proxy.variables(inner.env, confinement, starts_only_npm=placement.starts_only_npm)
        if self.engine.can_sign:
            env |= self._signing.begin(call, job, self._file_access)
        return inner._replace(env=env)

    def _with_credentials(
        self, job: Job, substitutes: Substitutes, fakes: CallsFakes, *, is_idle: bool
    ) -> tuple[Confinement, Job]:
        """Give the proxy the real values that this call may use, and have the call trust the proxy."""
        credentials = self._credentials.for_call(job.env, {**fakes.variables, **fakes.files})
        self.network.credential_use.offer(credentials, self._credentials.trust, is_idle=is_idle)
        confinement, trusting = self._credentials.trusting(substitutes.confinement, substitutes.job.env)
        return confinement, substitutes.job._replace(env=trusting)

    def _watcher(self, engine: Engine) -> "ViewWatcher | None":
        from forge.sandbox.live.watcher import ViewWatcher, finder_for

        if self._views is None and (finder := finder_for(engine, self._file_access, self.folder)):
            protections = self._plans.usual_protections
            self._views = ViewWatcher(finder, protections, self.guard.scanners, self.folder, self._notify)
        return self._views

    def part_begins(self, *, is_confined: bool) -> None:
        """What an outside part of a mixed line fetches is no command's work, unless something confined runs too."""
        may_run = is_confined or len(self._running) > 1 or self._has_detached_calls
        self.guard.history.set_running(commands_may_run=may_run or bool(self.engine and self.engine.has_processes()))

    def masked_in_the_way(self, call: str, foreseen: Incoming) -> str | None:
        return self._running[call].uncovered.in_the_way_of(foreseen.files)

    def end(self, call: str, output: str, *, failed: bool) -> CallReport:
        running = self._running.pop(call)
        self.network.call_ends(running.permit)
        self._copies.call_ends(running.substitutes.folder)
        is_idle = self._launches.end(running.launch, self._is_idle) if self._launches else self._is_idle()
        if self._views:
            self._views.call_ends(call, is_idle=is_idle)
        findings = running.finish(self.guard, self._forge_files, self.end_outside, is_idle=is_idle, failed=failed)
        if is_idle:
            self._copies.remove_used()
        job = running.job
        observed = [*running.permit.refusals(failed=failed), *self._signing.end(running.call)]
        at_cap = self.limiter.refusal_at_cap() if self.limiter else None
        lacking = self.engine.lacks if self.engine else ()
        evidence = Evidence(
            job.command, job.cwd, output, failed, observed, job.env, at_cap, lacking, self.network.agents_ports
        )
        matchers, confinement = self._plans.matchers_for(running.call), running.substitutes.confinement
        refused = Diagnosis(evidence, self.rulebook, self._file_access, matchers, confinement).refusals()
        self.guard.open_folders()
        # A refusal that explains the failure leaves nothing to guess at.
        is_unexplained = failed and not any(each.explains_failure for each in refused)
        on_fakes = self._fake_notes.after(job.command, output, running.fakes, failed=is_unexplained)
        return CallReport(refused, findings.notices, findings.changes, on_fakes)

    def settle(self, change: PendingChange, answer: Answer) -> str:
        return settle(change, answer, self.guard.unconfirmed)

    def rest(self) -> list[PendingChange]:
        """A run has ended. If nothing confined still runs, take the placeholders away and return any last findings."""
        self._session_folder.drop_unused_claims()
        if self._launches:
            self._launches.rest()
        if self._caches:
            self._caches.rest()
        if self.engine is None or not self._is_idle():
            return []
        self._copies.remove_used()
        return self.guard.rest()

    def _is_idle(self) -> bool:
        if self._running or self._has_detached_calls:
            return False
        return not (self.engine and self.engine.has_processes())

    def share(self, text: str) -> None:
        share_pi_files(text, self._file_access)

    def claim_in_tmp(self, real: str) -> None:
        """A file tool is about to write this path. If that takes a new name in a shared /tmp, it is the session's."""
        if self._file_access.shared and self._file_access.shared.is_own(real):
            self._session_folder.claim(real)

    def outside(self, placement: Placement, job: Job) -> CommandLine:
        """Return the command line for a call that runs outside the sandbox."""
        env = environment.unconfined_environment(
            job.env,
            self.rulebook,
            self._file_access,
            auto_approved=placement.auto_approved,
            without_hooks=placement.without_hooks,
        )
        return CommandLine(placement.text or job.command, env, job.shell)

    def close(self) -> list[PendingChange]:
        """End every confined process, and return what they may have changed since the last check."""
        self._stop_engine()
        self._signing.close()
        try:
            pulled = [change for call in list(self._outside) for change in self.end_outside(call)]
            return [*pulled, *self.guard.rest()]
        finally:
            self.guard.close()
            self._session_folder.drop_unused_claims()
            self._session_folder.let_go()
            self._cleanup.finish()
