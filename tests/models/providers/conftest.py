import pytest

from tests.support.providers.catalogue import isolate
from tests.support.providers.server import StrictServer
from tests.support.providers.work import worker


@pytest.fixture
def server(monkeypatch):
    with StrictServer(worker) as opened:
        isolate(monkeypatch, opened)
        yield opened
