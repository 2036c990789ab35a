// pi-mcp-adapter calls MCP tools for its proxy and for scripts with no tool_call event. It asks here instead.
import { complain } from "./effects.mjs";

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
    const answer = async () => ((await judge(ctx, "proxied_call", fields))?.run === true ? "abstain" : "deny");
    // Only the first to claim is heard. Any call but a script's has been judged already, as the model made it.
    if (request.claim(answer) || request.origin !== "script") return;
    complain(ctx, `Another extension answers for pi-mcp-adapter, so Forge cannot judge a script's call of ${tool}.`);
    ctx.abort();
  });
  pi.on("session_shutdown", () => stop());
}
