// A question in the terminal. Its heading and answers stay in view, and the rest scrolls.

/** @typedef {import("./bridge.mjs").Context} Context */
/**
 * @typedef {{title: string, options: string[], styles: string[], isDangerous: boolean, selected: string | null,
 *   isUnexpected: boolean}} Question
 */

// Pi's footer and status lines share the screen.
const ROWS_FOR_PI = 5;
const NONE = -1;
const COLOURS = { danger: "error", cause: "warning", muted: "muted", added: "toolDiffAdded", removed: "toolDiffRemoved", text: "text" };

/**
 * A character's width. A line that is too wide stops Pi, so whatever may take two columns counts as two.
 * @param {string} character
 */
const columns = (character) => (/[\u0000-\u00a8\u00b0-\u10ff]/.test(character) ? 1 : 2);

/**
 * Breaks a line into rows and drops no character. A short word moves whole to the next row.
 * @param {string} text @param {number} width
 */
function wrapped(text, width) {
  const rows = [""];
  let used = 0;
  for (const character of text.replaceAll("\t", "    ")) {
    if ((used += columns(character)) > width) {
      const full = rows[rows.length - 1];
      const lastWord = full.slice(full.lastIndexOf(" ") + 1);
      const moved = lastWord.length + 1 < width / 4 && lastWord !== full ? lastWord : "";
      rows.splice(-1, 1, full.slice(0, full.length - moved.length), moved);
      used = [...moved, character].reduce((sum, each) => sum + columns(each), 0);
    }
    rows[rows.length - 1] += character;
  }
  return rows;
}

/**
 * Shows a question and returns the chosen option, or null after Escape.
 * Keys that were meant for something else must grant nothing. So no option is chosen if the question is unexpected or
 * the person is typing, and the first arrow key then leads to the option that refuses.
 * @param {Context} ctx @param {Question} question @param {AbortSignal} signal
 */
export async function askInTerminal(ctx, { title, options, styles, isDangerous, selected, isUnexpected }, signal) {
  const [heading, ...lines] = title.split("\n");
  const [borderStyle, headingStyle] = isDangerous ? ["danger", "danger"] : ["border", "accent"];
  const refusing = Math.max(options.findIndex((option) => /^No\b/.test(option)), 0);
  const isBusy = isUnexpected || ctx.ui.getEditorText() !== "";
  const escape = ctx.isIdle() ? "cancels" : "stops the run";
  let close = () => {};
  const answer = await ctx.ui.custom((tui, theme, keys, done) => {
    let chosen = selected ? options.indexOf(selected) : 0;
    if (isBusy) chosen = NONE;
    let [top, page, lastTop] = [0, 1, 0];
    /** @type {{width: number, rows: string[][]}} */
    let laidOut = { width: 0, rows: [] };
    /** @param {string} style @param {string} text */
    const paint = (style, text) => theme.fg(/** @type {any} */ (COLOURS)[style] ?? style, text);
    close = () => done(undefined);
    signal.addEventListener("abort", close);
    if (signal.aborted) queueMicrotask(close);
    return {
      invalidate() {},
      render(width) {
        const inner = Math.max(width - 3, 2);
        if (laidOut.width !== width) {
          laidOut = { width, rows: lines.flatMap((line, at) => wrapped(line, inner).map((row) => [row, styles[at]])) };
        }
        const answers = options.flatMap((option, at) =>
          wrapped(option, inner).map((row, part) =>
            at === chosen ? paint("accent", `${part ? "  " : "> "}${row}`) : `  ${row}`,
          ),
        );
        page = Math.max(tui.terminal.rows - ROWS_FOR_PI - answers.length - 4, 1);
        lastTop = Math.max(laidOut.rows.length - page, 0);
        top = Math.min(top, lastTop);
        const hidden = [top && `${top} above`, lastTop > top && `${lastTop - top} more`].filter(Boolean);
        /** @param {string} style @param {string} text */
        const single = (style, text) => paint(style, wrapped(text, width)[0]);
        return [
          paint(borderStyle, "\u2500".repeat(width)),
          theme.bold(single(headingStyle, heading)),
          ...laidOut.rows.slice(top, top + page).map(([row, style]) => paint(borderStyle, "\u2502 ") + paint(style, row)),
          single("warning", hidden.length ? `${hidden.join(", ")}: PageDown or Space, and PageUp or b, to scroll` : ""),
          ...answers,
          single("dim", `Up and Down choose, Enter answers, Escape ${escape}`),
        ];
      },
      handleInput(data) {
        if (keys.matches(data, "tui.select.confirm")) return chosen === NONE ? undefined : done(options[chosen]);
        if (keys.matches(data, "tui.select.cancel")) return done(null);
        if (keys.matches(data, "tui.select.up")) chosen = chosen === NONE ? refusing : Math.max(chosen - 1, 0);
        else if (keys.matches(data, "tui.select.down")) chosen = chosen === NONE ? refusing : Math.min(chosen + 1, options.length - 1);
        else if (keys.matches(data, "tui.select.pageUp") || data === "b") top = Math.max(top - page, 0);
        else if (keys.matches(data, "tui.select.pageDown") || data === " ") top = Math.min(top + page, lastTop);
        else chosen = NONE;
        tui.requestRender();
      },
    };
  });
  signal.removeEventListener("abort", close);
  return answer;
}
