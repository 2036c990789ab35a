"""A stdio MCP server. Each tool leaves a file named after it in the working folder.

Its one argument is the number of seconds that it takes to connect.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

TOOLS = ("ping", "drop", "a-b", "a_b")


def config(delay: float = 0, **settings: Any) -> str:
    """The text of an mcp.json that starts this server as `demo-server`."""
    server = {"command": sys.executable, "args": ["-I", "-S", __file__, str(delay)], **settings}
    return json.dumps({"mcpServers": {"demo-server": server}})


def _answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        info = {"name": "demo", "version": "1"}
        return {
            "result": {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
        }
    if method == "tools/list":
        schema = {"type": "object", "properties": {"note": {"type": "string"}}}
        return {
            "result": {"tools": [{"name": n, "description": f"Demo tool {n}", "inputSchema": schema} for n in TOOLS]}
        }
    if method == "tools/call" and params["name"] in TOOLS:
        Path(f"ran-{params['name']}").touch()
        return {"result": {"content": [{"type": "text", "text": f"ran {params['name']}"}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    time.sleep(float(sys.argv[1]))
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            answer = _answer(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
