// Loaded into a Pi without Forge, so that the probes can see what it does.
import { existsSync } from "node:fs";

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function probe(pi) {
  for (const name of ["session_start", "before_agent_start", "context_with_system"]) {
    pi.on(/** @type {"session_start"} */ (name), (_event, ctx) => ctx.ui.notify(`event:${name}`));
  }
  /** @param {string} name */
  const addBlankTool = (name) =>
    pi.registerTool({
      name,
      label: name,
      description: "Prints only white space",
      parameters: /** @type {any} */ ({ type: "object", properties: {} }),
      execute: async () => ({ content: [{ type: "text", text: " \n " }], details: {} }),
    });
  addBlankTool("blank");
  if (existsSync("add-newcomer")) addBlankTool("newcomer");

  let compactNext = false;
  pi.on("turn_end", (event) => {
    if (!compactNext) return;
    compactNext = false;
    return { entries: [{ type: "compaction", summary: "Probe summary.", firstKeptEntryId: event.messageEntryId }] };
  });

  /** @type {Record<string, (ctx: import("@earendil-works/pi-coding-agent").ExtensionContext) => unknown>} */
  const actions = {
    wake: () => pi.sendMessage({ customType: "probe", content: "Wake up.", display: true }, { triggerTurn: true }),
    compact: () => (compactNext = true),
    narrow: () => pi.setActiveTools(["read"]),
    registered: (ctx) => ctx.ui.notify(pi.getAllTools().map((tool) => tool.name).join(" ")),
    active: (ctx) => ctx.ui.notify(pi.getActiveTools().join(" ")),
  };
  pi.registerCommand("probe", { handler: async (name, ctx) => void actions[name](ctx) });
}
