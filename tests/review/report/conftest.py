from functools import partial

import pytest

from tests.support.browser import chromium, read_report


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def read(browser):
    yield partial(read_report, browser)
    for context in browser.contexts:
        context.close()
