"""From a model spec to a LangChain chat model, its name and its identity."""

import functools
import re

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.redaction import describe, redact, remember_secret

ModelLike = str | BaseChatModel

_SERVER_SPEC = re.compile(r"(?P<name>.+?)@(?P<url>https?://.+)")
_FORMS = "provider:model, NAME@http://host/v1 or local:HUB_ID_OR_FOLDER"


def resolve_model(model: ModelLike) -> BaseChatModel:
    if isinstance(model, BaseChatModel):
        return model
    if not isinstance(model, str):
        raise InputError(
            f"a model is a LangChain chat model or a spec ({_FORMS}), not {type(model).__name__}"
        )
    try:
        return _from_spec(model)
    except ImportError as error:
        extra = " (install the `local` extra)" if model.startswith("local:") else ""
        raise InputError(f"model {redact(model)} needs a package{extra}: {describe(error)}") from None
    except InputError:
        raise
    except Exception as error:  # each provider has its own error for a missing key
        raise InputError(f"cannot use model {redact(model)}: {describe(error)}") from None


def _from_spec(spec: str) -> BaseChatModel:
    if spec.startswith("local:"):
        from openclaw_skill.models.local import ChatLocal

        return ChatLocal(model=spec.removeprefix("local:"))
    if server := _SERVER_SPEC.fullmatch(spec):
        return _server_model(server["name"], server["url"])
    from langchain.chat_models import init_chat_model

    try:
        return init_chat_model(spec, max_retries=0)
    except ValueError as error:
        if "provider" not in str(error):
            raise
        raise InputError(f"unknown model {redact(spec)!r}: write {_FORMS}") from None


@functools.cache
def _server_model(name: str, url: str) -> BaseChatModel:
    from langchain_openai import ChatOpenAI

    from openclaw_skill.models.connections import SplitPoolClient

    return ChatOpenAI(
        model=name,
        base_url=url,
        api_key=SecretStr("none"),  # or the user's OPENAI_API_KEY would be sent to this other server
        max_retries=0,
        use_responses_api=False,
        http_async_client=SplitPoolClient(),
    )


def is_embedded(chat: BaseChatModel) -> bool:
    """Checked by module name, since importing the class would import torch."""
    return any(base.__module__.startswith("openclaw_skill.models.local") for base in type(chat).__mro__)


def server_url(chat: BaseChatModel) -> str | None:
    """The address of a model that is not at its provider's default host."""
    urls = (getattr(chat, name, None) for name in ("openai_api_base", "anthropic_api_url", "base_url"))
    return next((str(url) for url in urls if url), None)


def model_name(model: ModelLike) -> str:
    """What people see in results and reports."""
    if isinstance(model, str):
        return redact(model)
    names = (getattr(model, field, None) for field in ("model_name", "model", "name"))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)


def model_identity(chat: BaseChatModel) -> str:
    """A hash of everything that can change the model's replies."""
    fields = dict(chat)
    for value in fields.values():
        if isinstance(value, SecretStr):
            remember_secret(value.get_secret_value())
    settings = chat._identifying_params or (fields, type(chat))  # the class brings a user's own code
    return fingerprint(type(chat).__name__, settings, server_url(chat))
