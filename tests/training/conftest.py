from importlib.util import find_spec

import pytest
import torch

if find_spec("vllm") and not torch.cuda.is_available():
    import tests.training.cpu_vllm  # noqa: F401 - before TRL imports vLLM

from openclaw_skill.graphs.csts import search
from tests.models.local.tiny import tiny_tokenizer
from tests.training.demonstrations import TASKS, solver
from tests.training.groups import small_model


@pytest.fixture
def base(tmp_path):
    """The folder of a tiny model whose own template drops tool calls."""
    small_model().save_pretrained(tmp_path / "base")
    tiny_tokenizer().save_pretrained(tmp_path / "base")
    return tmp_path / "base"


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    """A search of TASKS by two scripted models, which leave two worked examples in each layer."""
    folder = tmp_path_factory.mktemp("search")
    settings = {"synthesize": "none", "assess": False, "reuse": False}
    search(TASKS, [solver("plain", ""), solver("wordy", " && echo ok")], settings=settings, out=folder)
    return folder
