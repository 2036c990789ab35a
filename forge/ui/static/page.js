// The parts of the editor that must run in the browser: keyboard shortcuts, the theme, the address, the notice of a
// lost connection, and the warning before a tab with unsaved text closes.
window.forge = {
  unsent: false,
  focus(id, ifLost) {
    setTimeout(() => {
      if (ifLost && document.activeElement !== document.body) return;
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
