"""Does what the first tool call would otherwise wait for, while the model writes its reply.

Nothing here decides anything, and nothing is left in the project. Each step is one that the call takes too, and finds
done. So a step that fails or is interrupted is simply left to the call, which is blocked if it fails again.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module

from forge.base.secrets import redact
from forge.engine.checkpoints import SessionCheckpoints
from forge.engine.sandbox import SessionSandbox
from forge.policy.decision import ToolCall
from forge.policy.judge.call import judge
from forge.policy.match.rule import Matcher
from forge.session.secrets import SessionSecrets, hides_secrets
from forge.session.state import Session

# An import cannot be interrupted. So each module comes after some of those that it imports, to keep the steps short.
_FOR_RULES = (
    "policy.match.outside_commands",
    "policy.approvals",
    "policy.file_access",
    "policy.judge.rules",
    "policy.judge.schemas",
    "shell.syntax",
    "shell.programs.readers",
    "shell.line",
    "policy.judge.project_code.no_sandbox",
    "policy.judge.shell",
)
_FOR_SECRETS = (
    "masking.values",
    "masking.stand_ins",
    "masking.spellings",
    "sandbox.plan.scan",
    "sandbox.net.servers",
    "sandbox.git.plumbing",
    "sandbox.known.real_values",
)
_FOR_THE_SANDBOX = (
    "sandbox.git.checkouts",
    "sandbox.foresight",
    "sandbox.caches.provider",
    "sandbox.network",
    "sandbox.diagnosis",
    "sandbox.engines.select",
    "sandbox.calls.begun_call",
    "sandbox.runner",
    "sandbox.live.watcher",
    "sandbox.secrets.registry_tokens",
    "policy.tool_arguments",
    "engine.live_questions",
    "engine.changes",
    "engine.refusal_reports",
)


def _modules(session: Session) -> Iterator[str]:
    yield from _FOR_RULES
    if hides_secrets(session):
        yield from _FOR_SECRETS
    if session.rulebook.sandbox_settings.mode != "off":
        yield from _FOR_THE_SANDBOX


def _read_patterns(matcher: Matcher) -> list[str]:
    return matcher.paths.globs


def _list_project(session: Session, give_way: Callable[[], None]) -> None:
    from forge.policy.links.other_names import HiddenFiles

    HiddenFiles.of(session.rulebook).in_project(give_way)


def steps(
    session: Session,
    sandbox: SessionSandbox,
    secrets: SessionSecrets,
    checkpoints: SessionCheckpoints,
    give_way: Callable[[], None],
) -> Iterator[Callable[[], object]]:
    """Processes start after the imports, so that they do not compete with Pi's request for a processor."""
    yield from (partial(import_module, f"forge.{name}") for name in _modules(session))
    yield partial(redact, "a: text")
    for matcher in session.rulebook.for_tool("bash").on_paths:
        yield partial(_read_patterns, matcher)
    yield partial(checkpoints.get_ready, session)
    yield partial(sandbox.start_quietly, session)
    yield partial(secrets.prepare, session)
    yield partial(sandbox.look_ahead, give_way)
    yield partial(_list_project, session, give_way)
    # Judging one line has the judge load its grammar and read the rules' commands.
    line = ToolCall("bash", {"command": "git status && true"})
    yield partial(judge, session.rulebook, session.tools, line, session.host_facts)
