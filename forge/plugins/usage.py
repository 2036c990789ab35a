"""Context use and cache hit rates, for /forge."""

from collections.abc import Iterable, Mapping
from typing import Any

from forge.session.host import Effect, Flow
from forge.session.state import Session


def _hit_rate(requests: Iterable[Mapping[str, Any]]) -> str:
    usages = [request["usage"] for request in requests]
    read = sum(usage.get("cacheRead", 0) for usage in usages)
    total = read + sum(usage.get("input", 0) + usage.get("cacheWrite", 0) for usage in usages)
    return f"{read / total:.0%} of {total:,} tokens" if total else "no requests"


def usage_lines(session: Session) -> Flow[list[str]]:
    facts = yield Effect("usage", {})
    if not facts:
        return []
    threshold = session.preset.model.compaction.threshold_tokens if session.preset else None
    limit, name = (threshold, "threshold") if threshold else (facts["window"], "window")
    tokens = facts["tokens"]
    lines = [
        "Context: not known until the next reply"
        if tokens is None or not limit
        else f"Context: {tokens:,} tokens, {tokens / limit:.0%} of the {limit:,} {name}"
    ]
    for label, nested in (("Cache hits", False), ("Cache hits inside tools", True)):
        requests = [request for request in facts["requests"] if request["nested"] == nested]
        if requests or not nested:
            turn = _hit_rate(request for request in requests if request["turn"] == facts["turn"])
            lines.append(f"{label}: turn {turn}; session {_hit_rate(requests)}")
    return lines
