// Follows a command that Python starts in its kept sandbox, and treats it as Pi treats one of its own.
import { constants, openSync, writeFileSync } from "node:fs";
import { Socket } from "node:net";

/** @typedef {Parameters<import("./shell.mjs").Operations["exec"]>[2]} Options */
/** @typedef {{output: string, report: string, go: string}} Paths */

// A background process may hold the output open. So once the shell has ended, this much silence ends the call.
const SILENCE_MS = 100;
// The launcher has this long to report the start of a command, or the end of one that was killed.
const LAUNCHER_MS = 8000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const LOST = "Forge lost track of this command, and has ended it. It may have run in part.";

/**
 * Pi's versions differ in what they make of an odd timeout, so such a call is left to Pi. Bun cannot read a pipe this way.
 * @param {Options} options
 */
export function canAttach({ timeout, signal }) {
  const isUsual = timeout === undefined || (timeout > 0 && timeout * 1000 <= LONGEST_TIMER_MS);
  return isUsual && !signal?.aborted && !process.versions.bun;
}

/** @param {string} path */
function openPipe(path) {
  const pipe = new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), readable: true, writable: false });
  // An error also closes the pipe, and is dealt with there.
  return pipe.on("error", () => {});
}

class AttachedCommand {
  /** @type {number | undefined} The id of its process group. */
  #group;
  /** @type {number | undefined} */
  status;
  #isKilled = false;
  #hasOutput = true;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  #finish = () => {};
  /** @type {Promise<void>} It settles when the command has ended, or when the launcher has failed to say so. */
  done = new Promise((resolve) => (this.#finish = resolve));
  /** @type {Socket[]} */
  #pipes = [];

  /** @param {Paths} paths @param {Options["onData"]} onData */
  start(paths, onData) {
    let said = "";
    const report = openPipe(paths.report);
    this.#pipes.push(report);
    report.on("data", (text) => this.#read((said += text)));
    report.on("close", () => this.status === undefined && this.#finish());
    const output = openPipe(paths.output);
    this.#pipes.push(output);
    output.on("data", (/** @type {Buffer} */ data) => {
      onData(data);
      this.#awaitSilence();
    });
    output.on("end", () => {
      this.#hasOutput = false;
      this.#awaitSilence();
    });
    // This comes last, so that no command starts that could not be followed.
    writeFileSync(paths.go, "\n");
    this.#finishIn(LAUNCHER_MS);
  }

  /** @param {string} said All that the launcher has reported so far. */
  #read(said) {
    const [started, ended] = [/^started (\d+)\n/m.exec(said), /^ended (\d+)\n/m.exec(said)];
    if (started && this.#group === undefined) {
      this.#group = Number(started[1]);
      clearTimeout(this.#timer);
      this.#timer = undefined;
      if (this.#isKilled) this.kill();
    }
    if (ended) this.status = Number(ended[1]);
    this.#awaitSilence();
  }

  #awaitSilence() {
    if (this.status === undefined) return;
    if (this.#hasOutput) this.#finishIn(SILENCE_MS);
    else this.#finish();
  }

  /** @param {number} milliseconds */
  #finishIn(milliseconds) {
    clearTimeout(this.#timer);
    // If Pi has been busy, what has arrived meanwhile is read first, and may set another timer or clear this one.
    const timer = setTimeout(() => setImmediate(() => this.#timer === timer && this.#finish()), milliseconds);
    this.#timer = timer;
  }

  kill = () => {
    this.#isKilled = true;
    if (this.status === undefined) this.#finishIn(LAUNCHER_MS);
    try {
      if (this.#group) process.kill(-this.#group, "SIGKILL");
    } catch {
      // All of its processes have ended already.
    }
  };

  close() {
    if (this.status === undefined) this.kill();
    clearTimeout(this.#timer);
    for (const pipe of this.#pipes) pipe.destroy();
  }
}

/**
 * Pi knows an abort and a timeout by the messages of these errors.
 * @param {Paths} paths @param {Options} options
 */
export async function attach(paths, { onData, signal, timeout }) {
  if (signal?.aborted) throw new Error("aborted");
  const command = new AttachedCommand();
  let isLate = false;
  const endLate = () => {
    isLate = true;
    if (command.status !== undefined) {
      onData(Buffer.from(`\n[The shell had ended with status ${command.status}. What it left running was still writing.]\n`));
    }
    command.kill();
  };
  const timer = timeout === undefined ? undefined : setTimeout(endLate, timeout * 1000);
  try {
    command.start(paths, onData);
    signal?.addEventListener("abort", command.kill);
    await command.done;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", command.kill);
    command.close();
  }
  if (signal?.aborted) throw new Error("aborted");
  if (isLate) throw new Error(`timeout:${timeout}`);
  if (command.status === undefined) throw new Error(LOST);
  return { exitCode: command.status };
}
