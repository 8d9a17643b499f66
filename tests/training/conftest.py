import pytest

from tests.models.local.tiny import tiny_tokenizer
from tests.training.groups import small_model


@pytest.fixture
def base(tmp_path):
    """The folder of a tiny model whose own template drops tool calls."""
    small_model().save_pretrained(tmp_path / "base")
    tiny_tokenizer().save_pretrained(tmp_path / "base")
    return tmp_path / "base"
