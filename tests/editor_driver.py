"""The web editor in a real browser, as a person works it."""

import re
import subprocess
import sys
from urllib.parse import urlsplit


def start_editor(cwd, env, *arguments):
    """The process, and the address that it printed."""
    argv = [sys.executable, "-m", "forge", "ui", *arguments]
    process = subprocess.Popen(argv, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    return process, process.stdout.readline().strip()


class Editor:
    def __init__(self, browser, project, env):
        self.browser, self.project, self.env = browser, project, env
        self.process = self.context = None
        self.complaints = []
        self.expected = None
        """A pattern for the console errors that a test brings about."""

    def start(self, file=None, **options):
        self.process, address = start_editor(self.project, self.env, "--no-open")
        return self.visit(address, file, **options)

    def visit(self, address, file=None, width=1400, height=900, before=lambda page: None, **options):
        self.address = address
        self.context = self.context or self.browser.new_context(viewport={"width": width, "height": height}, **options)
        self.page = page = self.context.new_page()
        page.set_default_timeout(20_000)
        page.on("console", lambda message: message.type in ("error", "warning") and self._complain(message.text))
        page.on("pageerror", lambda error: self._complain(str(error)))
        page.on("request", lambda request: self._check_host(request.url))
        before(page)
        page.goto(address, timeout=60_000)
        self.connected()
        if file:
            self.open(file)
        return page

    def _complain(self, text):
        if not (self.expected and re.search(self.expected, text)):
            self.complaints.append(text)

    def _check_host(self, url):
        if urlsplit(url).netloc != urlsplit(self.address).netloc and not url.startswith(("data:", "blob:")):
            self.complaints.append(f"a request to {url}")

    def connected(self):
        self.page.wait_for_function("window.did_handshake && window.socket.connected")

    def close(self):
        if self.context:
            self.context.close()
        if self.process:
            self.process.terminate()
            said = self.process.communicate(timeout=30)[1]
            self.complaints += [line for line in said.splitlines() if not line.startswith("Your unsaved text")]

    def row(self, name):
        rows = self.page.get_by_role("navigation", name="Files").get_by_role("button")
        return rows.filter(has=self.page.get_by_text(name, exact=True)).first

    def open(self, name):
        self.row(name).click()
        self.page.get_by_role("heading", level=1, name=name, exact=True).wait_for()

    @property
    def edit(self):
        return self.page.get_by_role("region", name="Edit")

    @property
    def results(self):
        return self.page.get_by_role("region", name="Results")

    @property
    def problems(self):
        return self.page.get_by_role("status", name="Problems")

    @property
    def dialog(self):
        return self.page.get_by_role("dialog").last

    @property
    def text(self):
        return self.page.get_by_role("textbox", name="The file's text")

    def section(self, name):
        self.edit.get_by_role("tab", name=name, exact=True).click()

    def pane(self, name):
        self.results.get_by_role("tab", name=name).click()

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def field(self, label, within=None):
        return (within or self.edit).get_by_label(label, exact=True).and_(self.page.locator("input, textarea"))

    def choose(self, label, option, within=None):
        select = (within or self.edit).locator(".q-select").filter(has=self.page.get_by_text(label, exact=True))
        select.click()
        self.page.get_by_role("option", name=option, exact=True).click()
        if "q-select--multiple" in (select.get_attribute("class") or ""):
            self.page.keyboard.press("Escape")
        self.until_closed("listbox")

    def menu(self, name):
        self.press("More actions")
        self.page.get_by_role("menuitem", name=name, exact=True).click()

    def confirm(self, name):
        self.press(name, self.dialog)
        self.until_closed("dialog")

    def until_closed(self, role):
        """All of them, as one that is still fading out may stand beside the next."""
        self.page.get_by_role(role).first.wait_for(state="detached")

    def type_at_end(self, text):
        self.section("YAML")
        self.text.click()
        self.page.keyboard.press("Control+End")
        self.page.keyboard.insert_text(text)

    def retype(self, text):
        self.section("YAML")
        self.text.click()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(text)

    def save(self, answer="Save"):
        # Until the last keystroke is answered, the button may still switch off and on.
        self.page.wait_for_function("!forge.unsent")
        self.press("Save")
        self.confirm(answer)

    def try_call(self, argument, label="Command"):
        self.pane("Try a call")
        self.field(label, self.results).fill(argument)
        return self.results.locator(".outcome")
