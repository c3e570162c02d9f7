"""Opens our pages in a real browser."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ["chromium", "google-chrome", "chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextlib.contextmanager
def opened(browser, file):
    """The page, which must raise no error and load nothing else."""
    page, events = browser.new_page(), []
    page.on("pageerror", lambda error: events.append(error))
    page.on("request", lambda request: events.append(request.url))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert events == [file.as_uri()]
