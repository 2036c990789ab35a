"""A Chat Completions server on loopback that answers from a script."""

import itertools
import json
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Body = dict[str, Any]

PROVIDER = "scripted"
MODEL = f"{PROVIDER}/main"


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[tuple[str, Body | str]] = ()
    """Tool names with their arguments. A string is streamed as it is, so it may be broken JSON."""
    thinking: str = ""
    finish: str | None = None
    status: int = 200
    """With any other status, `text` is the response's body."""
    delay: float = 0
    cached_tokens: int = 0


def call(tool: str, /, **arguments: Any) -> Reply:
    return Reply(calls=[(tool, arguments)])


def text_of(message: Body) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@dataclass(frozen=True)
class Received:
    """One request, as the provider saw it."""

    body: Body
    tokens: int

    @property
    def messages(self) -> list[Body]:
        return list(self.body["messages"])

    def texts(self, *roles: str) -> list[str]:
        return [text_of(message) for message in self.messages if not roles or message["role"] in roles]

    @property
    def text(self) -> str:
        return "\n".join(self.texts())

    @property
    def system(self) -> str:
        return "\n".join(self.texts("system", "developer"))

    @property
    def tools(self) -> set[str]:
        return {tool["function"]["name"] for tool in self.body.get("tools", [])}


class ScriptedModel:
    """Gives the replies in `script` in order, then what `fallback` makes of the request."""

    def __init__(self) -> None:
        self.script: deque[Reply | Callable[[Received], Reply]] = deque()
        self.fallback: Callable[[Received], Reply] = lambda request: Reply("Done.")
        self.requests: list[Received] = []
        self._call_ids = itertools.count(1)
        self._closing = threading.Event()
        model = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                status, body = model._respond(self.rfile.read(int(self.headers["Content-Length"])))
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Type", "text/event-stream" if status == 200 else "text/plain")
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, format: str, *args: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def provider(self) -> Body:
        """This server as Pi describes a provider: `main`, `plain` (no thinking) and `native`."""
        model = {
            "reasoning": True,
            "input": ["text"],
            "contextWindow": 10_000_000,
            "maxTokens": 32_000,
            "cost": {"input": 1, "output": 2, "cacheRead": 0.1, "cacheWrite": 0},
        }
        return {
            "baseUrl": f"http://127.0.0.1:{self._server.server_port}/v1",
            "api": "openai-completions",
            "apiKey": "not-a-key",
            "models": [
                model | {"id": "main", "name": "main"},
                model | {"id": "plain", "name": "plain", "reasoning": False},
                model | {"id": "native", "name": "native", "compat": {"supportsMidConvoSystemMessages": True}},
            ],
        }

    def _respond(self, raw: bytes) -> tuple[int, bytes]:
        request = Received(json.loads(raw), len(raw) // 4)
        self.requests.append(request)
        step = self.script.popleft() if self.script else self.fallback
        reply = step if isinstance(step, Reply) else step(request)
        self._closing.wait(reply.delay)
        if reply.status != 200:
            return reply.status, reply.text.encode()
        frames = [*map(json.dumps, self._chunks(request, reply)), "[DONE]"]
        return 200, "".join(f"data: {frame}\n\n" for frame in frames).encode()

    def _chunks(self, request: Received, reply: Reply) -> Iterator[Body]:
        deltas: list[Body] = [{"role": "assistant"}]
        if reply.thinking:
            deltas.append({"reasoning_content": reply.thinking})
        if reply.text:
            deltas.append({"content": reply.text})
        for index, (tool, arguments) in enumerate(reply.calls):
            raw = arguments if isinstance(arguments, str) else json.dumps(arguments)
            half = len(raw) // 2
            opening = {
                "id": f"call_{next(self._call_ids)}",
                "function": {"name": tool, "arguments": raw[:half]},
            }
            for piece in (opening, {"function": {"arguments": raw[half:]}}):
                deltas.append({"tool_calls": [{"index": index, "type": "function", **piece}]})
        for delta in deltas:
            yield {"choices": [{"index": 0, "delta": delta}]}
        finish = reply.finish or ("tool_calls" if reply.calls else "stop")
        usage = {
            "prompt_tokens": request.tokens,
            "completion_tokens": len(reply.text) // 4 + 1,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        }
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}
