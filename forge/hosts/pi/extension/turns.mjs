// The end of a turn, and the model requests that Python can ask for there.
import { messageOf, settingsOf } from "./effects.mjs";
import { textOf } from "./outline.mjs";

/** @typedef {import("./bridge.mjs").Context} Context */

// The keys in which providers carry the conversation, and the limit that depends on its length.
const VARIES = /^(messages|input|contents|context|max_?\w*tokens)$/i;

/** @param {Context} ctx @param {() => Promise<object>} request */
const settled = (ctx, request) =>
  request()
    .catch((error) => ({ error: messageOf(error) }))
    .then((reply) => ({ ...reply, aborted: ctx.signal?.aborted === true }));

/** @param {import("./bridge.mjs").Bridge} bridge @param {import("./requests.mjs").Requests} requests */
export function watchTurns(bridge, requests) {
  const { pi, host } = bridge;
  /** @type {import("@earendil-works/pi-coding-agent").TurnEndEvent["context"]} */
  let context;
  /** @param {Context} ctx @returns {any} */
  const modelOf = (ctx) => ctx.model;

  bridge.whenWanted("turn_end", () =>
    pi.on("turn_end", async (event, ctx) => {
      if (!bridge.wants.has("turn_end") || event.outcome !== "completed") return;
      if (event.entries.some((entry) => entry.type === "compaction")) return;
      context = event.context;
      const entry = await bridge.send(ctx, "turn_end", { tokens: ctx.getContextUsage()?.tokens }).catch(() => null);
      return entry ? { entries: [...event.entries, entry] } : undefined;
    }),
  );

  bridge.effects.context_entries = (_data, ctx) => {
    const { enabled, reserveTokens } = settingsOf(host, ctx).getCompactionSettings(ctx.model);
    const entries = context.contextEntries.flatMap(({ sourceEntry, messages }) =>
      messages.map((/** @type {any} */ message) => {
        const made = message.role === "assistant" ? message.content.map((/** @type {any} */ part) => part.id) : [];
        return [sourceEntry.id, message.role, host.estimateTokens(message), [message.toolCallId, ...made].filter(Boolean)];
      }),
    );
    return { entries, hostThreshold: enabled ? modelOf(ctx).contextWindow - reserveTokens : null };
  };

  // The latest request again, followed by this turn and one more user message.
  bridge.effects.continue_with = ({ text }, ctx) =>
    settled(ctx, async () => {
      const all = context.contextMessages;
      const turn = all.slice(all.findLastIndex((message) => message.role === "assistant"));
      const messages = host.convertToLlm(await requests.compile(ctx, [...requests.messages, ...turn]));
      const settings = settingsOf(host, ctx);
      if (settings.getBlockImages() && JSON.stringify(messages).includes('"type":"image"')) {
        throw new Error("it would send images, which the settings block");
      }
      messages.push({ role: "user", content: [{ type: "text", text }], timestamp: Date.now() });
      const thinking = pi.getThinkingLevel();
      const reply = await ctx.modelRegistry
        .streamSimple(modelOf(ctx), /** @type {any} */ ({ messages }), {
          reasoning: thinking === "off" ? undefined : thinking,
          thinkingBudgets: settings.getThinkingBudgets(),
          sessionId: ctx.sessionManager.getSessionId(),
          signal: ctx.signal,
          // A change to any other key, the tools or the thinking settings say, voids the provider's cache.
          onPayload: (/** @type {any} */ payload) =>
            requests.payload && {
              ...requests.payload,
              ...Object.fromEntries(Object.entries(payload).filter(([key]) => VARIES.test(key))),
            },
        })
        .result();
      return {
        text: textOf(reply),
        usage: reply.usage,
        error: reply.errorMessage,
        calledTool: reply.content.some((part) => part.type === "toolCall"),
        truncated: reply.stopReason === "length",
      };
    });

  bridge.effects.summarise = ({ firstKept }, ctx) =>
    settled(ctx, () => {
      const end = context.contextEntries.findIndex(({ sourceEntry }) => sourceEntry.id === firstKept);
      const before = context.contextEntries.slice(0, end).flatMap(({ messages }) => messages);
      const previous = before.find((message) => message.role === "compactionSummary");
      const history = before
        .filter((message) => message.role !== "system" && message !== previous)
        .map((m) => (m.role === "assistant" ? { ...m, content: m.content.filter((p) => p.type !== "thinking") } : m));
      // Older hosts cap the output at a share of the reserve, so give one that leaves only the model's limit.
      const reserve = 2 * modelOf(ctx).contextWindow;
      const [apiKey, headers, focus] = [undefined, undefined, undefined];
      return host.generateSummaryWithUsage(
        history,
        modelOf(ctx),
        reserve,
        apiKey,
        headers,
        ctx.signal,
        focus,
        previous?.summary,
        pi.getThinkingLevel(),
        (model, request, options) => ctx.modelRegistry.streamSimple(model, request, options),
      );
    });
}
