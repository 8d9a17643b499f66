import pytest

from openclaw_skill.models.local import ChatLocal
from tests.models.local.tiny import tiny_model, tiny_tokenizer


@pytest.fixture
def model():
    return tiny_model()


@pytest.fixture
def chat(model):
    return ChatLocal.from_model(model, tiny_tokenizer(), max_tokens=12, return_token_ids=True)


@pytest.fixture
def folder(tmp_path, model):
    model.save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    return tmp_path
