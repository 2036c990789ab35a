"""Works out what the sandbox refused a call, whether that is why it failed, and the least that would open it.

A line of output counts only if the call's own mounts bear it out. Many tools try a file and do without it, so a refusal
is blamed only where the output points to it: a wrong note sends the model after the wrong thing.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from forge.base import domains
from forge.base.errors import Origin
from forge.base.paths import Target, inside, lineage
from forge.policy import causes
from forge.policy.file_access import FileAccess, Level, any_file_in
from forge.policy.judge.grants import is_path, why_not_grantable
from forge.policy.match.rule import Matcher
from forge.policy.protected.other_folders import is_crowded, repository_of
from forge.policy.protected.shared_tmp import NAME_IS_TAKEN
from forge.policy.rulebook import Rulebook
from forge.sandbox import error_messages, other_owners
from forge.sandbox.error_messages import Complaint
from forge.sandbox.net.sockets import listening_ports
from forge.sandbox.plan.mounts import Confinement
from forge.sandbox.refusals import NarrowRequest, Refusal

_MAX_REFUSALS = 5
_AVOID_THE_PROXY = (
    "Connect to localhost directly, since the proxy never leads there. A server that you started needs no more."
)
_USE_THE_PROXY = "The program ignores the proxy in $HTTPS_PROXY. If it speaks HTTP, have it use that proxy."
_LACKING = {
    "udp": Refusal("network", "UDP", "cannot be sent from it, not even to localhost"),
    "tracing": Refusal(
        "tracing", "ptrace", "is not available in it, and debuggers, strace and leak checkers need that"
    ),
}


class Evidence(NamedTuple):
    """What is known of a call that has ended."""

    command: str
    cwd: str
    output: str
    failed: bool
    observed: Sequence[Refusal] = ()
    """What parts of the sandbox know that they refused. `Diagnosis` adds the request or the rule to a host's."""
    env: Mapping[str, str] = {}
    at_process_cap: Refusal | None = None
    """The refusal to give if the command could start no more processes. None where no cap is enforced."""
    lacking: Collection[str] = ()
    """As in `Engine.lacks`."""
    agents_ports: Callable[[], set[int]] = set
    """Asks the engine on which ports the agent's own servers listen. Few calls need to know."""


class Diagnosis:
    """Holds one call's evidence against the rules and mounts under which it ran."""

    def __init__(
        self,
        evidence: Evidence,
        rulebook: Rulebook,
        file_access: FileAccess,
        matchers: Sequence[Matcher],
        confinement: Confinement,
    ) -> None:
        self._evidence, self._rulebook = evidence, rulebook
        self._file_access, self._matchers, self._confinement = file_access, matchers, confinement

    def refusals(self) -> list[Refusal]:
        """Return the call's refusals, each thing once. Those that explain its failure come first."""
        evidence = self._evidence
        found = [self._completed(each) for each in evidence.observed]
        complaints = error_messages.complaints(evidence.output)
        on_paths = [self._on_a_path(complaint) for complaint in complaints]
        for complaint, on_a_path in zip(complaints, on_paths, strict=True):
            found += self._behind(complaint, on_a_path, is_any_path_named=any(on_paths))
        if evidence.at_process_cap and self._may_have_failed() and error_messages.reports_failed_fork(evidence.output):
            found.append(evidence.at_process_cap)
        if "root" in evidence.lacking:
            found += other_owners.ignored_chown(evidence.command, evidence.output, evidence.cwd, self._rulebook)
        found.sort(key=lambda each: not each.explains_failure)
        distinct: dict[object, Refusal] = {}
        for each in found:
            # One file of another user's says as much as all of them.
            thing = each.why if each.kind == "owner" else each.rule or each.subject
            distinct.setdefault(each.request or (each.kind, thing), each)
        return list(distinct.values())[:_MAX_REFUSALS]

    def _completed(self, refusal: Refusal) -> Refusal:
        if refusal.kind not in ("host", "address"):
            return refusal
        host = refusal.subject
        refusal = refusal._replace(explains_failure=refusal.was_declined or self._was_needed(host))
        if refusal.request and isinstance(port := refusal.request.value, int):
            return self._through_the_proxy(refusal, port)
        if rule := self._rule_against_host(host):
            return refusal._replace(is_closed=True, rule=rule)
        if refusal.kind == "address":
            return refusal._replace(is_closed=True)
        return refusal._replace(request=NarrowRequest("host", host))

    def _was_needed(self, host: str) -> bool:
        """Whether a refused host mattered. Update checks and telemetry are refused without harm."""
        evidence = self._evidence
        output = error_messages.lines_but_warnings(evidence.output)
        if host in f"{evidence.command}\n{output}".lower():
            return True
        if evidence.failed and not output:
            return True
        return self._may_have_failed() and error_messages.reports_network_trouble(output)

    def _may_have_failed(self) -> bool:
        return self._evidence.failed or error_messages.hides_status(self._evidence.command)

    def _rule_against_host(self, host: str) -> Origin | None:
        for matcher in self._rulebook.closed_hosts:
            if matcher.covers_host(host):
                return matcher.rule.origin
        ceiling = self._rulebook.sandbox_settings.ceiling_on(host)
        return ceiling.at("network") if ceiling else None

    def _through_the_proxy(self, refusal: Refusal, port: int) -> Refusal:
        """The proxy never leads to this machine. A port does, for a client that connects to it directly."""
        if port in self._confinement.local_ports:
            return refusal._replace(request=None, advice=_AVOID_THE_PROXY)
        return self._closed_port(port)._replace(
            subject=f"{refusal.subject}:{port}",
            why=refusal.why,
            hint=_AVOID_THE_PROXY,
            explains_failure=refusal.explains_failure,
        )

    def _closed_port(self, port: int) -> Refusal:
        refusal = Refusal("port", f"port {port}", "of this machine is not listed in sandbox.localPorts")
        if ceiling := self._rulebook.sandbox_settings.ceiling_on_port(port):
            return refusal._replace(is_closed=True, rule=ceiling.at("local_ports"))
        for matcher in self._rulebook.closed_hosts:
            if matcher.restricts_ports:
                return refusal._replace(is_closed=True, rule=matcher.rule.origin)
        return refusal._replace(request=NarrowRequest("port", port))

    def _behind(self, complaint: Complaint, on_a_path: Refusal | None, *, is_any_path_named: bool) -> Iterator[Refusal]:
        """Yield the refusals that one line of output shows. `on_a_path` is that of a path that it names."""
        has_failed = self._evidence.failed or (complaint.is_error and self._may_have_failed())
        is_blamed = has_failed and not complaint.is_warning
        if complaint.symptom == "network":
            if is_blamed:
                yield self._direct_connection(complaint)
        elif complaint.symptom == "namespace":
            if is_blamed:
                yield Refusal("namespace", "a namespace", "cannot be made inside it")
        elif complaint.symptom in _LACKING:
            if is_blamed and complaint.symptom in self._evidence.lacking:
                yield _LACKING[complaint.symptom]
        elif on_a_path:
            yield from self._weighed(on_a_path, complaint, has_failed=has_failed)
        elif is_blamed and complaint.symptom == "connect":
            yield from self._closed_ports(complaint)
        elif is_blamed and complaint.names_read_only_mount and not is_any_path_named:
            yield self._unnamed_write()

    def _folders_entered(self) -> Iterator[str]:
        folder = self._evidence.cwd
        for name in filter(is_path, error_messages.folders_entered_by(self._evidence.command)):
            folder = self._file_access.disk.resolve(os.path.join(folder, os.path.expanduser(name)))
            yield folder

    def _unnamed_write(self) -> Refusal:
        """A message that names no read-only path may be about a folder that the line has entered."""
        for folder in self._folders_entered():
            path = self._file_access.as_seen(folder)
            if os.path.isdir(folder) and self._confinement.mount_at(path).level is Level.READ_ONLY:
                return self._with_way_in(Refusal("write", path, "is read-only"), path, "write")
        return Refusal("write", "a path outside the writable folders", "is read-only", NarrowRequest("write", None))

    def _weighed(self, refusal: Refusal, complaint: Complaint, *, has_failed: bool) -> Iterator[Refusal]:
        """Yield a path's refusal unless the program only probed that path."""
        if complaint.is_warning:
            # npm only warns of a hidden `.npmrc`, and then fails to log in.
            if self._may_have_failed() and error_messages.reports_failed_login(self._evidence.output):
                yield refusal
        elif refusal.kind == "write":
            yield refusal._replace(explains_failure=self._may_have_failed())
        elif has_failed and (complaint.is_error or complaint.is_last_failure):
            yield refusal

    def _direct_connection(self, complaint: Complaint) -> Refusal:
        refusal = Refusal("network", "the network", "is closed, except to allowed hosts over HTTP or HTTPS")
        words = re.findall(r"[\w-]+(?:\.[\w-]+)+", f"{complaint.text} {self._evidence.command}")
        for matcher in self._rulebook.closed_hosts:
            if any(matcher.covers_host(domains.canonical(word)) for word in words):
                return refusal._replace(is_closed=True, rule=matcher.rule.origin)
        return refusal._replace(hint=_USE_THE_PROXY)

    def _closed_ports(self, complaint: Complaint) -> Iterator[Refusal]:
        named = error_messages.ports_in([complaint.text, self._evidence.command])
        reachable = {*self._confinement.local_ports, *self._evidence.agents_ports()}
        for port in sorted(named & listening_ports() - reachable):
            yield self._closed_port(port)

    def _paths_in(self, complaint: Complaint) -> Iterator[tuple[str, str]]:
        """Yield each possible file name in a line of output, with the path that it may mean.

        The command may have changed its folder, so a name that is not in `cwd` also matches any covered path that ends
        with it.
        """
        file_access, cwd = self._file_access, self._evidence.cwd
        names = error_messages.file_names_in(complaint.text)
        if folder := complaint.folder:
            moved = folder.named_in(self._evidence.command) or self._evidence.env.get(folder.variable)
            names = [moved or str(self._rulebook.layout.home / folder.in_home)]
        for name in filter(is_path, names):
            # A line that starts with a program's own path is not about that file.
            if complaint.text.startswith(f"{name}: ") and os.path.isfile(name) and os.access(name, os.X_OK):
                continue
            yield name, file_access.as_seen(file_access.disk.resolve(os.path.join(cwd, name)))
            if not os.path.lexists(f"{cwd}/{name}"):
                for mount in self._confinement.mounts:
                    is_covered = mount.level < Level.WRITABLE and mount.path.endswith(f"/{name}")
                    if is_covered and file_access.in_reach(mount.path):
                        yield name, mount.path

    def _on_a_path(self, complaint: Complaint) -> Refusal | None:
        is_write = complaint.symptom in ("write", "create")
        for name, path in self._paths_in(complaint):
            mount, real = self._confinement.mount_at(path), self._file_access.on_disk(path)
            exists = os.path.lexists(real)
            is_private = mount.level is Level.HIDDEN and self._is_only_private(path, real)
            if is_private and not is_write:
                # A folder such as the home folder itself is there for the command too.
                if exists and not is_crowded(path, self._rulebook.layout, self._rulebook.disk):
                    return self._with_way_in(Refusal("read", name, "is hidden"), path, "read")
                continue
            if mount.level is Level.HIDDEN and (is_write or exists) and not is_private:
                # A program that finds a folder empty may fail on a file of its own making, such as a lock.
                shown, hidden = (name, path) if exists else (mount.path, mount.path)
                refusal = Refusal("read", shown, "is hidden")
                for_reading = self._with_way_in(refusal, hidden, "read")
                return self._with_way_in(refusal, hidden, "write") if is_write and for_reading.request else for_reading
            shared = self._file_access.shared
            is_taken = shared is not None and shared.is_taken(real)
            is_read_only = is_private or mount.level is Level.READ_ONLY or (mount.kind == "shared" and is_taken)
            if is_write and is_read_only and (re.search(r"[/.]", name) or exists):
                folders = list(self._folders_to_write(path, complaint))
                # A new folder is asked for as a whole, even if the first thing made in it would be its `.git`.
                new_folder = next((each for each in folders if each.endswith("/")), path)
                refusal = Refusal("write", name, "is read-only", hint=NAME_IS_TAKEN if is_taken else "")
                return self._with_way_in(refusal, new_folder.rstrip("/") or "/", "write", folders)
            if complaint.symptom == "write" and real in self._confinement.pins():
                return Refusal("write", name, "holds a protected file, so it cannot be moved or removed")
            if real != path and os.path.lexists(path) and not exists:
                refusal = Refusal("read", name, "is in the machine's /tmp, and the sandbox has its own")
                return self._with_way_in(refusal, path, "read")
        return self._of_another_user(complaint)

    def _of_another_user(self, complaint: Complaint) -> Refusal | None:
        if not (complaint.lacks_permission and "root" in self._evidence.lacking):
            return None
        for path in self._paths_to_change(complaint):
            is_writable = self._confinement.mount_at(path).level is Level.WRITABLE
            if is_writable and other_owners.is_anothers(self._file_access.on_disk(path)):
                return other_owners.refusal_to_change(path)
        return None

    def _paths_to_change(self, complaint: Complaint) -> Iterator[str]:
        """Yield each file that a line names, and its folder if the program meant to make or remove that file."""
        file_access = self._file_access
        folder = [self._evidence.cwd, *self._folders_entered()][-1]
        for name in filter(is_path, error_messages.file_names_in(complaint.text)):
            path = file_access.as_seen(file_access.disk.resolve(os.path.join(folder, name)))
            # A dot by itself is the end of a sentence.
            if name != "." and os.path.lexists(file_access.on_disk(path)):
                yield path
                if complaint.replaces_file:
                    yield os.path.dirname(path)
            elif complaint.may_mean_a_new_file(name):
                yield os.path.dirname(path)

    def _is_only_private(self, path: str, real: str) -> bool:
        """Whether a path is hidden for no other reason than that the home folder is closed."""
        others = [each for each in self._matchers if not each.asks_to_read]
        target = Target(any_file_in(path), any_file_in(real)) if os.path.isdir(real) else Target(path, real)
        return self._file_access.level(target, others) > self._file_access.level(target, self._matchers)

    def _folders_to_write(self, path: str, complaint: Complaint) -> Iterator[str]:
        """Yield the folders that a program needs in order to write a path, where the path alone would not do.

        Making, renaming or deleting a file changes its folder, and the name may be a random one that never comes again.
        A folder that is still to be made ends in a slash.
        """
        on_disk, rulebook = self._file_access.on_disk, self._rulebook
        if "/.git/" in path and (tree := repository_of(path, rulebook.layout, rulebook.disk)):
            # Git writes all over its folder, and in the working tree.
            yield tree
        if os.path.lexists(on_disk(path)) and not complaint.replaces_file:
            return
        missing = list(takewhile(lambda folder: not os.path.isdir(on_disk(folder)), lineage(os.path.dirname(path))))
        if missing:
            yield f"{missing[-1]}/"
        elif not inside(self._file_access.root, os.path.dirname(path)):
            yield os.path.dirname(path)

    def _with_way_in(
        self, refusal: Refusal, path: str, access: Literal["read", "write"], wider: Sequence[str] = ()
    ) -> Refusal:
        """Add the request that would open a path, or else what keeps it closed.

        `wider` are the folders to ask for instead, of which the first that a yes could open is taken.
        """
        file_access, real = self._file_access, self._file_access.on_disk(path)
        target = Target(any_file_in(path), any_file_in(real)) if os.path.isdir(real) else Target(path, real)
        covering = [each for each in self._matchers if each.covers_access(access) and file_access.covers(each, target)]
        denial = why_not_grantable(file_access, self._matchers, path, access)
        if denial and denial.type is not causes.CLOSED_PATH:
            return refusal._replace(is_closed=True, rule=denial.origin)
        if denial or (self._confinement.mount_at(path).level is Level.HIDDEN and not covering):
            # No request opens the machine's sockets or /run, and no rule denies them. Forge's own folders stay closed.
            own_folders = (self._rulebook.stores, file_access.sessions, file_access.layers)
            return refusal._replace(is_closed=any(inside(real, folder) for folder in own_folders))
        grantable = (each for each in wider if not why_not_grantable(file_access, self._matchers, each, access))
        # A rule that goes on asking after the folder is open is the one that the person needs to know of.
        asking = min(covering, key=lambda each: each.yields_to_grants, default=None)
        request = NarrowRequest(access, next(grantable, path))
        refusal = refusal._replace(request=request, rule=asking.rule.origin if asking else None)
        if access == "write" and (asking is None or asking.asks_for_folders):
            return self._with_repository(refusal, real)
        return refusal

    def _with_repository(self, refusal: Refusal, real: str) -> Refusal:
        """Add the other repository that holds a refused write, and ask for all of it where the one path would not do.

        A line that works in that repository, or a tool that chose the file by itself, goes on to write more there.
        """
        file_access = self._file_access
        tree = repository_of(real, self._rulebook.layout, self._rulebook.disk)
        if tree is None or file_access.is_usually_writable(real):
            return refusal
        if why_not_grantable(file_access, self._matchers, tree, "write"):
            return refusal
        is_named = os.path.basename(real) in self._evidence.command
        if is_named and not any(inside(folder, tree) for folder in self._folders_entered()):
            return refusal._replace(repository=tree)
        return refusal._replace(repository=tree, request=NarrowRequest("write", tree))
