// Replaces Pi's bash tool with a copy when Python wants a sandbox or hides secrets. The copy asks Python how to start each
// command, and filters its output.
import { attach, canAttach } from "./attach.mjs";
import { complain, messageOf, registerInactive, settingsOf } from "./effects.mjs";
import { textOf } from "./outline.mjs";

/** @typedef {import("./bridge.mjs").Context} Context */
/** @typedef {import("@earendil-works/pi-coding-agent").BashOperations} Operations */

const OUTPUT_TAIL = 16_000;
/** The kinds of call that work on the real disk, in the order in which those of one batch run. Confined calls go last. */
const UNCONFINED = ["file", "outside", "mixed"];

export class Shell {
  /** @type {Map<string, "confined" | "outside" | "mixed" | null>} Allowed calls; null for one that runs as Pi would run it. */
  placed = new Map();
  /** @type {Map<string, {rank: number, takesTurn: boolean, done: Promise<unknown>, finish: (value?: unknown) => void}>} */
  #unconfined = new Map();
  /** @type {string | undefined} */
  #copy;
  /** @type {{commandPrefix?: string, shellPath?: string} | undefined} */
  #settings;

  #path = "";
  /** @type {Map<string, {name: string, line: string}>} Other tools' calls whose line Forge has replaced. */
  #wrapped = new Map();
  /** Whether an earlier extension hands later ones a copy of the input, so that changing the input has no effect. */
  seesCopies = false;
  #checkpoints;
  #secrets;

  /**
   * @param {import("./bridge.mjs").Bridge} bridge @param {import("./checkpoints.mjs").Checkpoints} checkpoints
   * @param {import("./secrets.mjs").Secrets} secrets
   */
  constructor(bridge, checkpoints, secrets) {
    this.#secrets = secrets;
    this.#checkpoints = checkpoints;
    const { pi, host } = (this.bridge = bridge);
    const source = (tools = pi.getAllTools()) => tools.find((tool) => tool.name === "bash")?.sourceInfo;
    const copy = () => ({ ...host.createBashToolDefinition(process.cwd()), execute: this.#execute });
    const replaceBash = () => {
      if (source()?.source !== "builtin") return;
      registerInactive(pi, /** @type {any} */ (copy()));
      if (source()?.source !== "builtin") this.#copy = source()?.path;
    };
    bridge.whenWanted("sandbox", replaceBash);
    bridge.whenWanted("secrets", replaceBash);
    bridge.facts.confines_shell = (tools) => this.#copy !== undefined && source(tools)?.path === this.#copy;
    // Reading Pi's settings takes time, which a session without a shell call need not spend.
    bridge.facts.shell_prefix = () => this.#settings?.commandPrefix ?? "";
    bridge.facts.shell_path = () => this.#path;
    bridge.effects.register_escalation = ({ definition }) => {
      if (pi.getAllTools().some((tool) => tool.name === definition.name)) return;
      const { renderCall, renderResult, execute } = copy();
      registerInactive(pi, { ...definition, renderCall, renderResult, execute });
    };
    pi.on("tool_result", async (event, ctx) => {
      const wrapped = this.#wrapped.get(event.toolCallId);
      if (!wrapped) return;
      if (event.input[wrapped.name] !== wrapped.line) {
        this.seesCopies = true;
        complain(ctx, `Another extension kept Forge from confining ${event.toolName}. Forge now checks its calls as if there were no sandbox. Remove that extension to get the sandbox back.`);
      }
      const note = await this.#release(ctx, event.toolCallId, textOf(event), event.isError);
      if (note) return { content: [...event.content, { type: /** @type {const} */ ("text"), text: `[${note}]` }] };
    });
    pi.on("tool_execution_end", async ({ toolCallId }, ctx) => {
      await this.#release(ctx, toolCallId, "", false);
      this.placed.delete(toolCallId);
      this.#unconfined.get(toolCallId)?.finish();
      this.#unconfined.delete(toolCallId);
    });
    pi.on("turn_start", () => this.#unconfined.clear());
  }

  /**
   * Replaces the command in another extension's tool call with a line that runs that command in the sandbox.
   * @param {Context} ctx @param {string} call @param {any} input @param {string} name
   */
  async wrap(ctx, call, input, name) {
    const start = { call, command: "", cwd: ctx.cwd, env: process.env, shell: this.bridge.host.getShellConfig().shell };
    const { line } = await this.bridge.send(ctx, "command_begins", start);
    this.#wrapped.set(call, { name, line });
    input[name] = line;
  }

  /** @param {Context} ctx @param {string} call @param {string} output @param {boolean} failed */
  async #release(ctx, call, output, failed) {
    if (!this.#wrapped.delete(call)) return;
    return this.bridge.send(ctx, "command_ends", { call, output: output.slice(-OUTPUT_TAIL), failed }).catch(messageOf);
  }

  /**
   * Returns Pi's shell settings, which are read once a session, as Pi does.
   * @param {Context} ctx
   */
  settingsOf(ctx) {
    if (!this.#settings) {
      const settings = settingsOf(this.bridge.host, ctx);
      const shellPath = settings.getShellPath();
      this.#path = this.bridge.host.getShellConfig(shellPath).shell;
      this.#settings = { commandPrefix: settings.getShellCommandPrefix(), shellPath };
    }
    return this.#settings;
  }

  /**
   * Notes an allowed call that others must wait for. Pi judges a whole batch before any of it runs, so one call could
   * otherwise plant a link or a file where an unconfined one is about to go.
   * @param {string} call @param {string} kind
   * @param {boolean} needsSameFiles Whether its approval lapses if an earlier call changes a file.
   */
  queue(call, kind, needsSameFiles) {
    const rank = UNCONFINED.indexOf(kind);
    if (rank < 0) return;
    /** @type {(value?: unknown) => void} */
    let finish = () => {};
    const done = new Promise((resolve) => (finish = resolve));
    this.#unconfined.set(call, { rank, takesTurn: kind === "mixed" || needsSameFiles, done, finish });
  }

  /**
   * Waits for the calls that go before this one. Mixed lines take turns, since each has confined parts.
   * @param {string} call
   */
  async #awaitTurn(call) {
    const own = this.#unconfined.get(call);
    const queued = [...this.#unconfined.values()];
    const goesFirst = (/** @type {{rank: number}} */ other, /** @type {number} */ index) => {
      if (!own || other.rank < own.rank) return true;
      return own.takesTurn && other.rank === own.rank && index < queued.indexOf(own);
    };
    await Promise.all(queued.filter(goesFirst).map(({ done }) => done));
  }

  /** @param {string} call @param {any} input @param {AbortSignal | undefined} signal @param {any} update @param {Context} ctx */
  #execute = async (call, input, signal, update, ctx) => {
    const { host, wants } = this.bridge;
    const { commandPrefix, shellPath } = this.settingsOf(ctx);
    const placed = this.placed.has(call) ? this.placed.get(call) : wants.has("sandbox") && "confined";
    const start = { call, prefix: commandPrefix, shell: host.getShellConfig(shellPath).shell };
    const operations = placed ? this.#operations(ctx, start, placed) : host.createLocalBashOperations({ shellPath });
    const options = { operations: this.#secrets.filtering(operations), ...(!placed && { commandPrefix, shellPath }) };
    /** @param {string | undefined} text */
    const share = (text) => placed && text?.includes("pi-bash-") && this.bridge.send(ctx, "share", { text }).catch(() => {});
    try {
      const result = await host.createBashToolDefinition(ctx.cwd, options).execute(call, input, signal, update, /** @type {any} */ (ctx));
      await share(result.details?.fullOutputPath);
      return result;
    } catch (error) {
      await share(messageOf(error).slice(-500));
      throw error;
    }
  };

  /** @param {Context} ctx @param {{call: string}} start @param {string} placed @returns {Operations} */
  #operations(ctx, start, placed) {
    const { bridge } = this;
    return {
      exec: async (command, cwd, options) => {
        await this.#awaitTurn(start.call);
        const fields = { ...start, command, cwd, env: options.env, canAttach: canAttach(options) };
        const launch = await bridge.send(ctx, "command_begins", fields);
        /** @param {typeof options} chosen */
        const run = (chosen) => {
          if (launch.report) return attach(launch, chosen);
          return bridge.host.createLocalBashOperations({ shellPath: launch.shell }).exec(launch.line, cwd, { ...chosen, env: launch.env });
        };
        let [output, failed] = ["", true];
        /** @param {Buffer} data */
        const onData = (data) => {
          output = (output + data.subarray(-OUTPUT_TAIL)).slice(-OUTPUT_TAIL);
          options.onData(data);
        };
        // A confined command is aborted if Python ends, because nothing would watch over it any more.
        const signal = AbortSignal.any([bridge.ended, ...(options.signal ? [options.signal] : [])]);
        try {
          if (placed === "outside") return await run(options);
          const result = await (placed === "mixed"
            ? this.#runParts(ctx, start.call, cwd, { ...options, signal }, onData)
            : run({ ...options, onData, signal }));
          failed = result.exitCode !== 0;
          return result;
        } finally {
          const send = (/** @type {boolean} */ endsCall) => bridge.send(ctx, "command_ends", { call: start.call, output, failed, endsCall });
          const note = await this.#checkpoints.endWith(start.call, send).catch((error) => {
            this.#secrets.unwatched.add(start.call);
            return messageOf(error);
          });
          if (note) options.onData(Buffer.from(`\n[${note}]\n`));
        }
      },
    };
  }

  /**
   * Runs the parts of a mixed line one after another, as Python hands them out, under one timeout.
   * @param {Context} ctx @param {string} call @param {string} cwd @param {Parameters<Operations["exec"]>[2]} options
   * @param {(data: Buffer) => void} onConfinedData Only a confined part's output can show what the sandbox refused.
   */
  async #runParts(ctx, call, cwd, options, onConfinedData) {
    const { bridge } = this;
    const started = performance.now();
    /** @type {{exitCode: number | null}} */
    let result = { exitCode: 0 };
    // A part that was killed has no status, and ends the line.
    while (result.exitCode !== null) {
      const part = await bridge.send(ctx, "command_continues", { call, status: result.exitCode });
      if (!part) break;
      const elapsed = (performance.now() - started) / 1000;
      const timeout = options.timeout && options.timeout > 0 ? Math.max(options.timeout - elapsed, 0.001) : options.timeout;
      const onData = part.confined ? onConfinedData : options.onData;
      const local = bridge.host.createLocalBashOperations({ shellPath: part.shell });
      try {
        result = await local.exec(part.line, cwd, { ...options, env: part.env, onData, timeout });
      } catch (error) {
        // Pi reads the seconds that it reports from this message.
        if (error instanceof Error && error.message.startsWith("timeout:")) error.message = `timeout:${options.timeout}`;
        throw error;
      }
    }
    return result;
  }
}
