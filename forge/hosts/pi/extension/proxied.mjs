// pi-mcp-adapter calls MCP tools for its proxy and for scripts with no tool_call event. It asks here instead.

/** @typedef {import("./bridge.mjs").Context} Context */

/**
 * @param {import("./bridge.mjs").Bridge} bridge
 * @param {(ctx: Context, type: string, fields: {call: string, tool: string}) => Promise<any>} judge
 */
export function gateProxiedCalls(bridge, judge) {
  const { pi } = bridge;
  /** @type {Context | undefined} */
  let current;
  pi.on("session_start", (_event, ctx) => void (current = ctx));
  pi.on("tool_execution_start", (_event, ctx) => void (current = ctx));
  const stop = pi.events.on("pi-mcp-adapter:tool-approval-request", (/** @type {any} */ request) => {
    const ctx = current;
    if (!ctx || !bridge.wants.has("restricted")) return;
    const { requestId: call, prefixedToolName: tool, serverName: server, originalToolName: name, args: input } = request;
    const fields = { call, tool, server, name, input };
    // Abstaining leaves the adapter's own approvals in force.
    request.claim(async () => ((await judge(ctx, "proxied_call", fields))?.run === true ? "abstain" : "deny"));
  });
  pi.on("session_shutdown", () => stop());
}
