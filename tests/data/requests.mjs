// Conversations to outlines, or patches to request bodies, through the extension's and Pi's own code.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { outline, patched } from "../../forge/hosts/pi/extension/outline.mjs";

const { apiFolder, cases } = JSON.parse(readFileSync(0, "utf8"));

const asPiSendsIt = (message) =>
  ["custom", "compactionSummary"].includes(message.role)
    ? { role: "user", content: message.content ?? message.summary, timestamp: 0 }
    : message;

async function bodyOf({ messages, steps, model }) {
  const { streamSimple } = await import(pathToFileURL(`${apiFolder}/${model.api}.js`));
  let body;
  const onPayload = (payload) => {
    body = payload;
    throw new Error("Not to be sent.");
  };
  const context = { messages: patched(messages, steps, model).map(asPiSendsIt) };
  const reply = await streamSimple(model, context, { apiKey: "not-a-key", reasoning: "low", onPayload }).result();
  if (!body) throw new Error(reply.errorMessage);
  return body;
}

const results = [];
for (const each of cases) results.push(each.steps ? await bodyOf(each) : each.messages.map((m) => outline(m, true)));
console.log(JSON.stringify(results));
