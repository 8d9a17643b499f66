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


_DEAD_LINKS = """[...document.querySelectorAll("a")].map(link => link.getAttribute("href"))
    .filter(href => href[0] != "#" || !document.getElementById(href.slice(1)))"""
_HIDDEN_POINTS = """[...document.querySelectorAll(".curve circle")].filter(point => {
    point.scrollIntoView({block: "center", inline: "center"});
    const box = point.getBoundingClientRect();
    return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2) != point;
}).length"""


def read_report(browser, path, width=390):
    """Opens a page with everything unfolded, and checks what must hold of every page."""
    # Escaping alone must be enough, without the page's content security policy.
    page, fetched = open_page(browser, path, bypass_csp=True, viewport={"width": width, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("window.ran") is None
    assert page.locator("img, script:not(body > script:last-child)").count() == 0
    assert not fetched and not page.page_errors()
    assert page.evaluate(_DEAD_LINKS) == []
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(part => part.id)")
    assert len(ids) == len(set(ids))
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(_HIDDEN_POINTS) == 0
    page.set_viewport_size({"width": 1160, "height": 800})
    return page
