"""Opens a file in headless Chromium, with the network off."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def open_page(browser, path, **options):
    """The page, and a list that collects whatever else it tries to load."""
    page, fetched, url = browser.new_page(offline=True, **options), [], Path(path).resolve().as_uri()
    page.on("request", lambda request: request.url == url or fetched.append(request.url))
    page.goto(url, timeout=120_000)
    return page, fetched
