import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A developer's own keys and tracing settings must never send a test's data anywhere.
for name in list(os.environ):
    if name.startswith(("LANGSMITH_", "LANGCHAIN_", "OPENAI_", "ANTHROPIC_")):
        del os.environ[name]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
