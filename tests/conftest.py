import gc
import os
import tempfile

import pytest
from huggingface_hub import constants
from hypothesis import HealthCheck, settings

from openclaw_skill.skills.encoder import download

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A developer's own keys and tracing settings must never send a test's data anywhere.
for name in list(os.environ):
    if name.startswith(("LANGSMITH_", "LANGCHAIN_", "OPENAI_", "ANTHROPIC_")):
        del os.environ[name]

# A test with a fresh home still finds the models, and none of them writes to the user's cache of vectors.
os.environ["HF_HUB_CACHE"] = constants.HF_HUB_CACHE
_vectors = tempfile.TemporaryDirectory()
os.environ["HF_ASSETS_CACHE"] = constants.HF_ASSETS_CACHE = _vectors.name


def pytest_sessionstart():
    """Fetch the selector's model now, since some tests forbid the network."""
    download()


def pytest_collection_finish():
    """Scanning every library that the tests import, again and again, takes a seventh of their time."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_unconfigure():
    _vectors.cleanup()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
