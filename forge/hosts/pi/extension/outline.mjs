// Messages to the outline that Python sees, and Python's patch back to messages.

const NO_USAGE = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };

/** Where a message without `content` has its text: a summary, or what the user ran with `!`. @param {any} message */
export const fieldsOf = (message) => (message.role === "bashExecution" ? ["command", "output"] : ["summary"]);

/** @param {any} message @returns {any[]} */
function partsOf(message) {
  const content = message.content ?? fieldsOf(message).map((name) => ({ type: "text", text: message[name] ?? "" }));
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/** @param {any} part @returns {string} */
const wordsOf = (part) => part.text ?? part.thinking ?? part.name ?? "";

/** @param {any} message */
export function textOf(message) {
  return partsOf(message)
    .flatMap((part) => (part.type === "text" ? [part.text] : []))
    .join("\n");
}

/** @param {any} message @param {boolean} withTexts */
export function outline(message, withTexts) {
  const { role, timestamp: at } = message;
  if (role === "system") {
    const tools = [...(message.toolsAdded ?? []), ...(message.toolsRemoved ?? [])].map((tool) => tool.name);
    return { role, at, content: textOf(message), sections: { ...message.sections }, tools };
  }
  const parts = partsOf(message).map((part) => {
    const text = wordsOf(part);
    const head = [part.type, text.length, !/\S/.test(text), part.id];
    return withTexts && part.type === "text" ? [...head, text] : head;
  });
  const model = message.model && `${message.provider}/${message.model}`;
  return { role, at, parts, call: message.toolCallId, model, error: message.errorMessage };
}

/** Whether an outline sent earlier still describes a message. @param {any} sent @param {any} message */
export function fits(sent, message) {
  if (sent.role !== message.role || sent.at !== message.timestamp || sent.call !== message.toolCallId) return false;
  if (message.role === "system") return JSON.stringify(sent) === JSON.stringify(outline(message, false));
  const parts = partsOf(message);
  return (
    parts.length === sent.parts.length &&
    parts.every((part, index) => {
      const [type, size, , , text] = sent.parts[index];
      return type === part.type && size === wordsOf(part).length && (text === undefined || text === part.text);
    })
  );
}

/** @param {any} message @param {any} edit */
export function edited(message, edit) {
  const result = { ...message };
  if (edit.error) result.errorMessage = edit.error;
  if (edit.parts) {
    const parts = partsOf(message);
    result.content = edit.parts.map((/** @type {[number, string | null]} */ [position, text]) =>
      text === null ? parts[position] : { type: "text", text },
    );
  }
  if (edit.parts && message.content == null) {
    const texts = new Map(edit.parts);
    for (const [position, name] of fieldsOf(message).entries()) {
      if (texts.get(position) !== null) result[name] = texts.get(position) ?? "";
    }
    delete result.content;
  }
  if (edit.sections) {
    result.content = edit.content;
    result.sections = Object.fromEntries(
      Object.entries(edit.sections).map(([name, text]) => [name, text === true ? message.sections[name] : text]),
    );
    for (const list of ["toolsAdded", "toolsRemoved"]) {
      result[list] &&= result[list].filter((/** @type {any} */ tool) => !edit.withheld.includes(tool.name));
    }
  }
  return result;
}

/** @param {any} step @param {any} model */
function created({ role, text, sections, display }, model) {
  const message = { role, content: [{ type: "text", text }], timestamp: Date.now() };
  if (role === "system") return { ...message, content: text, sections };
  if (role === "custom") return { ...message, customType: "pi-forge", display };
  if (role !== "assistant") return message;
  const usage = { ...NO_USAGE, totalTokens: 0, cost: { ...NO_USAGE, total: 0 } };
  return { ...message, api: model?.api, provider: model?.provider, model: model?.id, usage, stopReason: "stop" };
}

/** @param {any[]} messages @param {any[]} steps @param {any} model */
export function patched(messages, steps, model) {
  return steps.flatMap((step) => {
    if (Array.isArray(step)) return messages.slice(step[0], step[1]);
    return "position" in step ? edited(messages[step.position], step) : created(step, model);
  });
}
