// The parts of the editor that must run in the browser: the keyboard and its focus, the theme, the address, the notice
// of a lost connection, and the warning before a tab with unsaved text closes.
window.forge = {
  unsent: false,
  // Where the focus was last put because its control had gone. A control that is drawn later may still claim it.
  refuge: null,
  focus(id, ifLost) {
    setTimeout(() => {
      if (ifLost && ![document.body, forge.refuge].includes(document.activeElement)) return;
      const element = getHtmlElement(id);
      (element?.querySelector("input, textarea") ?? element)?.focus();
    }, 50);
  },
  visit(query) {
    if (query !== location.search.slice(1)) history.pushState(null, "", query ? `?${query}` : "./");
  },
  switchTheme() {
    Quasar.Dark.toggle();
    localStorage.setItem("forge-dark", Quasar.Dark.isActive);
  },
};

addEventListener("popstate", () => emitEvent("forge-address", location.search.slice(1)));

addEventListener("beforeunload", (event) => {
  if (forge.unsent || document.querySelector(".has-unsaved")) event.preventDefault();
});

// The second click of a double click is dropped. It would land on whatever the first click put under the pointer,
// such as the next rule's Remove button or a dialog's backdrop.
for (const type of ["mousedown", "click"]) {
  const dropRepeat = (event) => {
    if (event.detail < 2 || event.target.closest(".q-pagination")) return;
    if (!event.target.closest(".q-btn, .q-dialog__backdrop")) return;
    event.stopPropagation();
    event.preventDefault();
  };
  addEventListener(type, dropRepeat, true);
}

addEventListener("keydown", (event) => {
  const withAlt = { KeyN: "new", KeyV: "problems", KeyP: "Preview", KeyT: "Try a call", KeyY: "view" };
  const isSave = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase() === "s";
  const key = isSave ? "save" : event.altKey && !event.ctrlKey && !event.metaKey && withAlt[event.code];
  if (!key) return;
  event.preventDefault();
  if (window.socket?.connected && !event.repeat && !document.querySelector(".q-dialog")) emitEvent("forge-key", key);
});

addEventListener("keydown", (event) => {
  const items = [...document.querySelectorAll(".q-menu [role=menuitem]")];
  const at = items.findIndex((item) => item.contains(document.activeElement));
  const next = { ArrowDown: at + 1, ArrowUp: Math.max(at, 0) - 1, Home: 0, End: -1 }[event.key];
  if (!items.length || next === undefined) return;
  event.preventDefault();
  items.at(next % items.length).focus();
});

// A browser drops the focus when its control is removed or disabled, or when the dialog that held it closes. It then
// goes back to the last control that was used outside a dialog or menu, else to that control's pane, else to the
// screen's heading. A click on plain text gives the focus up on purpose.
const OVERLAYS = ".q-dialog, .q-menu";
let lastUsed = null;
for (const type of ["focusin", "mousedown"]) {
  const note = ({ target }) => {
    if (target.closest(OVERLAYS)) return;
    const control = target.closest("button, input, textarea, [contenteditable], [tabindex]:not(.q-focus-helper)");
    lastUsed = control && { control, pane: control.closest(".pane") };
  };
  addEventListener(type, note, true);
}

function recoverFocus() {
  const active = document.activeElement;
  const isLost = active === document.body || active.closest("button:disabled");
  if (!lastUsed || !isLost || document.querySelector(OVERLAYS)) return;
  const { control, pane } = lastUsed;
  control.focus({ preventScroll: true });
  if (document.activeElement === control && !control.disabled) return;
  forge.refuge = pane?.isConnected ? pane : document.querySelector(".main h1");
  forge.refuge?.setAttribute("tabindex", "-1");
  forge.refuge?.focus({ preventScroll: true });
}
new MutationObserver(recoverFocus).observe(document, { subtree: true, childList: true, attributeFilter: ["disabled"] });

addEventListener("load", () => {
  const dark = localStorage.getItem("forge-dark");
  if (dark) Quasar.Dark.set(dark === "true");
  const connected = () => {
    document.body.classList.remove("offline");
    dispatchEvent(new Event("forge-connected"));
  };
  window.socket.on("connect", connected);
  window.socket.on("disconnect", () => document.body.classList.add("offline"));
  if (window.socket.connected) connected();
});
