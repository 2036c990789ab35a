"""How soon the web editor starts, ends, and answers a keystroke in a preset of 200 rules.

    python benchmarks/editor.py        # needs Chromium on PATH, and the extras ui and browser-tests

A keystroke is timed in the page, from the key to the frame after its answer is in the document.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Page, sync_playwright

STARTS, KEYSTROKES, RULES = 5, 20, 200
LIMITS = {"address": 1000, "usable page": 4000, "end on SIGTERM": 5000}
KEYSTROKE_LIMIT = 300
WATCH = """(selector) => {
  const read = () => document.querySelector(selector)?.textContent;
  const before = read();
  window.took = new Promise((resolve) => addEventListener("keydown", ({ timeStamp }) => {
    new MutationObserver((_, watcher) => {
      if (read() === before) return;
      watcher.disconnect();
      requestAnimationFrame(() => resolve(performance.now() - timeStamp));
    }).observe(document.body, { subtree: true, childList: true, characterData: true });
  }, { once: true, capture: true }));
}"""


def preset(rules: int) -> str:
    def rule(number: int) -> str:
        if number % 4 == 0:
            return f"  - {{verdict: deny, paths: ['**/secret{number}/**']}}\n"
        verdict = ("allow", "ask", "deny")[number % 3]
        return f"  # Rule {number}.\n  - verdict: {verdict}\n    commands: [tool{number} run, other{number}]\n"

    return "rules:\n" + "".join(map(rule, range(rules - 1))) + "  - verdict: deny\n    commands: [last]\n    reason: x"


def start(browser: Browser, project: Path) -> tuple[subprocess.Popen[str], Page, dict[str, float]]:
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    env = os.environ | {"HOME": str(project), "PI_FORGE_GLOBAL_DIR": str(project / "user"), "PI_OFFLINE": "1"}
    began = time.perf_counter()
    argv = [sys.executable, "-m", "forge", "ui", "--no-open"]
    editor = subprocess.Popen(
        argv, cwd=project / "work", env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    assert editor.stdout
    address, printed = editor.stdout.readline().strip(), time.perf_counter()
    page.goto(address)
    page.wait_for_function("window.did_handshake && document.querySelector('.file')")
    return editor, page, {"address": printed - began, "usable page": time.perf_counter() - began}


def typed(page: Page, watched: str, letters: str = "a" * KEYSTROKES) -> list[float]:
    times = []
    for letter in letters:
        page.wait_for_timeout(400)
        page.evaluate(WATCH, watched)
        page.keyboard.press(letter)
        times.append(page.evaluate("window.took"))
    return times


def keystrokes(page: Page, name: str) -> dict[str, list[float]]:
    page.get_by_role("navigation").get_by_text(name, exact=True).click()
    page.get_by_role("heading", name=name).wait_for()
    page.get_by_role("tab", name="Try a call").click()
    page.get_by_label("Command", exact=True).fill("last && tool7 run && x")
    page.locator(".outcome").wait_for()
    times = {"verdict, typing the call": typed(page, ".pane .item:last-child")}
    page.get_by_role("tab", name="Form").click()
    page.get_by_role("tab", name="Rules").click()
    page.get_by_label("Find a rule").fill("last") if name == "large" else None
    page.locator(".card-title", has_text="last").click()
    page.get_by_label("Reason").press("End")
    times["verdict, typing in a form"] = typed(page, ".outcome")
    page.get_by_role("tab", name="YAML").click()
    page.locator(".cm-content").press("Control+End")
    times["verdict, typing YAML"] = typed(page, ".outcome")
    page.keyboard.insert_text("\n    x: 1")
    for _ in ": 1":
        page.keyboard.press("ArrowLeft")
    page.locator(".remark.error").wait_for()
    return times | {"diagnostic, typing YAML": typed(page, ".cm-editor .remark.error")}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        presets = Path(folder, "work/.pi/forge/presets")
        presets.mkdir(parents=True)
        (presets / "large.yaml").write_text(preset(RULES))
        (presets / "small.yaml").write_text(preset(RULES // 10))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        rounds = []
        for number in range(STARTS):
            editor, page, took = start(browser, Path(folder))
            try:
                if number == STARTS - 1:
                    small, large = keystrokes(page, "small"), keystrokes(page, "large")
            finally:
                began = time.perf_counter()
                editor.terminate()
                editor.wait()
            rounds.append(took | {"end on SIGTERM": time.perf_counter() - began})
            page.close()
    for name, limit in LIMITS.items():
        took_ms = median(each[name] for each in rounds) * 1000
        print(f"{name:28} {took_ms:5.0f} ms  {took_ms / limit:.2f} of its limit")
    for name, times in large.items():
        usual, ratio = median(times), median(times) / median(small[name])
        spread = f"slowest {max(times):.0f} ms; {ratio:.1f}x a tenth of the rules"
        print(f"{name:28} {usual:5.0f} ms  {usual / KEYSTROKE_LIMIT:.2f} of its limit; {spread}")


if __name__ == "__main__":
    main()
