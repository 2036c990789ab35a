// Shows one file's text in CodeMirror. Each change sends the whole text to Forge, and the browser keeps a copy until
// Forge acknowledges it.
import * as CM from "nicegui-codemirror";

// The text is sent in pieces. NiceGUI refuses a message of more than a million characters, and JSON's escapes can
// turn one character into six.
const PIECES = /[^]{1,150000}/gu;

class Remark extends CM.WidgetType {
  constructor(level, text) {
    super();
    Object.assign(this, { level, text });
  }
  eq(other) {
    return other.level === this.level && other.text === this.text;
  }
  toDOM() {
    return Object.assign(document.createElement("div"), { className: `remark ${this.level}`, textContent: this.text });
  }
}

const remarked = CM.StateEffect.define();
const fromForge = CM.Annotation.define();
const marks = CM.StateField.define({
  create: () => CM.Decoration.none,
  update: (set, { changes, effects }) => effects.find((effect) => effect.is(remarked))?.value ?? set.map(changes),
  provide: (field) => CM.EditorView.decorations.from(field),
});

export default {
  template: "<div></div>",
  props: { text: String, reading: Number, name: String, locked: Boolean, language: String },
  emits: ["typed"],
  watch: {
    "$q.dark.isActive"() {
      this.view.dispatch({ effects: this.theme.reconfigure(this.colours()) });
    },
  },
  mounted() {
    Object.assign(this, { theme: new CM.Compartment(), serial: 0, basis: this.reading, pending: false });
    this.setup = new CM.Compartment();
    const syntax = new CM.Compartment();
    this.view = new CM.EditorView({
      doc: this.text,
      parent: this.$el,
      extensions: [
        this.setup.of(CM.basicSetup),
        CM.EditorView.lineWrapping,
        CM.EditorState.readOnly.of(this.locked),
        CM.EditorView.contentAttributes.of({ "aria-label": "The file's text" }),
        CM.EditorView.updateListener.of(({ transactions }) => {
          if (transactions.some((each) => each.docChanged && !each.annotation(fromForge))) this.send();
        }),
        marks,
        syntax.of([]),
        this.theme.of(this.colours()),
      ],
    });
    const language = CM.languages.find(({ name }) => name === this.language);
    language.load().then((support) => this.view.dispatch({ effects: syntax.reconfigure(support) }));
    this.resend = () => this.pending && this.send();
    window.addEventListener("forge-connected", this.resend);
    const kept = JSON.parse(sessionStorage.getItem(this.name));
    if (kept) {
      this.replace(kept.text, kept.reading);
      this.send();
    }
  },
  beforeUnmount() {
    window.removeEventListener("forge-connected", this.resend);
    // Forge has just closed this file, so it has received everything that was sent before.
    if (window.socket.connected) sessionStorage.removeItem(this.name);
    forge.unsent = false;
    this.view.destroy();
  },
  methods: {
    colours() {
      return this.$q.dark.isActive ? CM.themes.githubDark : CM.themes.githubLight;
    },
    send() {
      const [text, reading, serial] = [this.view.state.doc.toString().toWellFormed(), this.basis, ++this.serial];
      forge.unsent = this.pending = true;
      const pieces = window.socket?.connected ? (text.match(PIECES) ?? [""]) : [];
      pieces.forEach((piece, index) => this.$emit("typed", { piece, index, count: pieces.length, serial, reading }));
      try {
        sessionStorage.setItem(this.name, JSON.stringify({ text, reading }));
      } catch {
        // If the copy cannot be stored, the text is still on the page, which warns before it is closed.
      }
    },
    acknowledge(serial, reading) {
      if (serial !== this.serial) return;
      forge.unsent = this.pending = false;
      this.basis = reading;
      sessionStorage.removeItem(this.name);
    },
    replace(text, reading, isFromDisk = false) {
      if (this.pending) return;
      this.basis = reading;
      // Only the part that differs is replaced, so that the cursor stays where it is.
      const old = this.view.state.doc.toString();
      let [from, tail] = [0, 0];
      const shorter = Math.min(old.length, text.length);
      while (from < shorter && old[from] === text[from]) from++;
      while (from + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
      const changes = { from, to: old.length - tail, insert: text.slice(from, text.length - tail) };
      this.view.dispatch({ changes, annotations: fromForge.of(true) });
      if (isFromDisk && text !== old) this.forgetHistory();
    },
    // CodeMirror has no command for this, but drops the state of an extension that is taken out.
    forgetHistory() {
      for (const setup of [[], CM.basicSetup]) this.view.dispatch({ effects: this.setup.reconfigure(setup) });
    },
    lineAt(number) {
      const { doc } = this.view.state;
      return doc.line(Math.max(1, Math.min(number, doc.lines)));
    },
    mark(found) {
      const ranges = found.flatMap(([number, level, text]) => {
        const { from, to } = this.lineAt(number);
        const remark = CM.Decoration.widget({ widget: new Remark(level, text), block: true, side: 1 });
        return [CM.Decoration.line({ class: `marked ${level}` }).range(from), ...(text ? [remark.range(to)] : [])];
      });
      this.view.dispatch({ effects: remarked.of(CM.Decoration.set(ranges, true)) });
    },
    reveal(number) {
      const { from } = this.lineAt(number);
      requestAnimationFrame(() => {
        this.view.dispatch({ selection: { anchor: from }, effects: CM.EditorView.scrollIntoView(from, { y: "center" }) });
        this.view.focus();
      });
    },
  },
};
