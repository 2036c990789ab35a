// What other extensions do to a request. A handler sees neither what those before it were given nor what those after
// it return, so this watches the two methods of Pi's runner that call them all. It changes nothing that passes.

/** @typedef {import("./bridge.mjs").Context} Context */

/** The keys in which providers carry the conversation, and the limit that depends on its length. */
const VARIES = /^(messages|input|contents|context|max_?\w*tokens)$/i;

/** @param {any} payload */
export const varying = (payload) => Object.fromEntries(Object.entries(payload ?? {}).filter(([key]) => VARIES.test(key)));

/** @param {any[]} messages */
const conversationOf = (messages) => JSON.stringify(messages.filter((message) => message.role !== "system"));

/** @param {any} runner @param {string} event */
const listeners = (runner, event) =>
  runner.extensions.filter((/** @type {any} */ extension) => extension.handlers.get(event)?.length).length;

/** One request's way through the handlers. */
class Passage {
  /** Another extension has changed the conversation in it. */
  edited = false;
  /** @type {any} As the provider got it. */
  payload;
  /** @type {unknown} The payload's `model`, before any handler. */
  named;
  /** @type {string | undefined} The messages as they must be if nobody else touches them. */
  #expected;

  /** @param {any} runner @param {any[]} messages */
  constructor(runner, messages) {
    this.runner = runner;
    this.model = runner.createContext().model;
    // Forge is itself one listener of the last two. Comparing costs a pass over the request, so it needs a cause.
    const seesMessages = listeners(runner, "context") > 0 || listeners(runner, "context_with_system") > 1;
    this.seesPayload = listeners(runner, "before_provider_request") > 1;
    /** Another extension could have edited it. */
    this.hooked = seesMessages || this.seesPayload;
    if (seesMessages) this.#expected = conversationOf(messages);
  }

  /** Forge's own edit. @param {any[]} given @param {any[]} made */
  compiled(given, made) {
    if (this.#expected === undefined) return;
    this.edited ||= conversationOf(given) !== this.#expected;
    this.#expected = JSON.stringify(made);
  }

  /** @param {any[]} messages */
  leaves(messages) {
    this.edited ||= this.#expected !== undefined && JSON.stringify(messages) !== this.#expected;
    this.#expected = undefined;
  }
}

/** @type {WeakMap<object, Others>} By session manager: one process can hold several sessions. */
const watching = new WeakMap();
/** @type {WeakSet<object>} */
const wrapped = new WeakSet();

/** @param {any} runner */
const watcherOf = (runner) => watching.get(runner.sessionManager);

/** @param {any} prototype */
function wrap(prototype) {
  const { emitContext, emitBeforeProviderRequest } = prototype ?? {};
  if (!emitContext || !emitBeforeProviderRequest || wrapped.has(prototype)) return;
  wrapped.add(prototype);
  prototype.emitContext = async function (/** @type {any[]} */ messages, /** @type {any[]} */ ...rest) {
    const passage = watcherOf(this)?.begin(this, messages);
    const result = await emitContext.call(this, messages, ...rest);
    passage?.leaves(result);
    return result;
  };
  prototype.emitBeforeProviderRequest = async function (/** @type {any} */ payload, /** @type {any[]} */ ...rest) {
    const passage = watcherOf(this)?.latest;
    // A later payload is a retry, or Pi keeping the cache warm.
    if (!passage || passage.payload) return emitBeforeProviderRequest.call(this, payload, ...rest);
    const mark = (/** @type {any} */ body) => passage.seesPayload && JSON.stringify(varying(body));
    const before = mark(payload);
    passage.named = payload?.model;
    passage.payload = await emitBeforeProviderRequest.call(this, payload, ...rest);
    passage.edited ||= mark(passage.payload) !== before;
    return passage.payload;
  };
}

export class Others {
  /** @type {Passage | undefined} This turn's request, if it could be watched. */
  latest;

  /** @param {import("./bridge.mjs").Bridge} bridge */
  constructor(bridge) {
    bridge.whenWanted("turn_end", () => {
      wrap(bridge.host.ExtensionRunner?.prototype);
      bridge.pi.on("turn_start", (_event, ctx) => {
        this.latest = undefined;
        if (bridge.wants.has("turn_end")) watching.set(ctx.sessionManager, this);
        else watching.delete(ctx.sessionManager);
      });
      bridge.pi.on("session_shutdown", (_event, ctx) => void watching.delete(ctx.sessionManager));
    });
  }

  /** @param {any} runner @param {any[]} messages */
  begin(runner, messages) {
    try {
      return (this.latest = new Passage(runner, messages));
    } catch {
      // On a Pi whose runner is built otherwise, the request goes on and only the handoff is lost.
      return (this.latest = undefined);
    }
  }

  /** Their headers, asked for afresh as for Pi's own summaries. @param {Record<string, any>} headers */
  withHeaders = async (headers) => (await this.latest?.runner.emitBeforeProviderHeaders?.(headers)) ?? headers;
}
