"""OpenAI Chat Completions. Its servers differ in what they accept, so this one refuses nothing."""

from collections.abc import Iterable, Iterator

from forge.testing.apis.base import Api, as_text
from forge.testing.reply import Body, Reply


class Completions(Api):
    base = "/v1"
    endpoint = "/chat/completions"
    history_key = "messages"

    def messages(self, body: Body) -> Iterable[Body]:
        return list(body["messages"])

    def tools(self, body: Body) -> set[str]:
        return {tool["function"]["name"] for tool in body.get("tools", [])}

    def faults(self, body: Body) -> Iterable[str]:
        return ()

    def events(self, body: Body, reply: Reply, tokens: int, serials: Iterator[int]) -> Iterator[Body]:
        deltas: list[Body] = [{"role": "assistant"}]
        if reply.thinking:
            deltas.append({"reasoning_content": reply.thinking})
        if reply.text:
            deltas.append({"content": reply.text})
        for index, (tool, arguments) in enumerate(reply.calls):
            raw = as_text(arguments)
            half = len(raw) // 2
            opening = {"id": f"call_{next(serials)}", "function": {"name": tool, "arguments": raw[:half]}}
            for piece in (opening, {"function": {"arguments": raw[half:]}}):
                deltas.append({"tool_calls": [{"index": index, "type": "function", **piece}]})
        for delta in deltas:
            yield {"choices": [{"index": 0, "delta": delta}]}
        finish = reply.finish or ("tool_calls" if reply.calls else "stop")
        usage = {
            "prompt_tokens": tokens,
            "completion_tokens": reply.tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        }
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}

    def stream(self, events: Iterable[Body]) -> str:
        return super().stream(events) + "data: [DONE]\n\n"
