import shutil

import pytest
from editor_driver import Editor
from playwright.sync_api import expect, sync_playwright
from support import user_env

from forge.hosts.installer import install_pi

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser(request, engine):
    # Downloads need an event loop, and Playwright is about to take this thread's.
    install_pi(request.config.getoption("--pi"))
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program)
        yield launched
        launched.close()


@pytest.fixture
def editor(browser, pi):
    """Not yet started, in the scratch project of `pi`. Any console error or request to another host fails the test."""
    made = Editor(browser, pi.project, user_env(pi))
    yield made
    made.close()
    assert made.complaints == []
