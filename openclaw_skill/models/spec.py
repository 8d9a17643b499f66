"""From a model spec to a LangChain chat model, its name and its identity."""

import functools
import json
import re
import warnings
from dataclasses import asdict
from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr, ValidationError

from openclaw_skill.config import NamedModel, current_config
from openclaw_skill.config.keys import refuse_unknown
from openclaw_skill.config.named import OWN_KEYS
from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest, fingerprint
from openclaw_skill.redaction import describe, redact, remember_secret

ModelLike = str | BaseChatModel

_SERVER_SPEC = re.compile(r"(?P<name>.+?)@(?P<url>https?://.+)")
_FORMS = "provider:model, NAME@http://host/v1, local:HUB_ID_OR_FOLDER or a name from openclaw-skill.toml"
_NO_KEY = "none"  # with no key at all, an SDK would send its provider's to this other server
_URL_SETTINGS = {"azure_openai": "azure_endpoint", "bedrock": "endpoint_url"}
_URL_FIELDS = (
    *("api_base", "openai_api_base", "anthropic_api_url", "openrouter_api_base"),
    *("azure_endpoint", "endpoint_url", "base_url"),
)


def resolve_model(model: ModelLike) -> BaseChatModel:
    if isinstance(model, BaseChatModel):
        return model
    if not isinstance(model, str):
        raise InputError(
            f"a model is a LangChain chat model or a spec ({_FORMS}), not {type(model).__name__}"
        )
    named = current_config().models.get(model)
    try:
        return _from_config(named) if named else _from_spec(model)
    except ImportError as error:
        extra = (
            " (install the `local` extra)" if (named.model if named else model).startswith("local:") else ""
        )
        raise InputError(f"model {redact(model)} needs a package{extra}: {describe(error)}") from None
    except InputError:
        raise
    except Exception as error:  # each provider has its own error for a missing key
        raise InputError(f"cannot use model {redact(model)}: {describe(error)}") from None


def _from_spec(spec: str, url: str | None = None, key: str | None = None, **settings: Any) -> BaseChatModel:
    if spec.startswith("local:"):
        from openclaw_skill.models.local import ChatLocal

        if url or key:
            raise InputError(f"model {spec} runs in this process, so it takes no base_url or api_key_env")
        return ChatLocal(model=spec.removeprefix("local:"), **settings)
    if server := _SERVER_SPEC.fullmatch(spec):
        return _server_model(server["name"], server["url"], key, json.dumps(settings))
    from langchain.chat_models import init_chat_model

    # Left to guess, LangChain would speak Mistral's protocol to a server that holds "mistral:7b".
    provider, _, name = spec.partition(":") if url else (None, "", spec)
    try:
        access = {"max_retries": 0, **_access(spec, url, key, settings)}
        chat = init_chat_model(name, model_provider=provider, **access)
        return _without_account(chat, settings) if url else chat
    except ValueError as error:
        if isinstance(error, ValidationError) or "provider" not in str(error):
            raise
        if url:  # such as "llama3:8b"
            return _server_model(spec, url, key, json.dumps(settings))
        known = "".join(f", such as {name!r}" for name in list(current_config().models)[:1])
        raise InputError(f"unknown model {redact(spec)!r}: write {_FORMS}{known}") from None


def _access(spec: str, url: str | None, key: str | None, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, with the address, key and headers under this provider's names for them."""
    provider, named = spec.partition(":")[0], dict(settings)
    if url:
        if provider in ("anthropic", "ollama"):  # their clients add the version to the address
            url = url.rstrip("/").removesuffix("/v1")
        named[_URL_SETTINGS.get(provider, "base_url")] = url
        key = key or (None if "bedrock" in provider else _NO_KEY)  # AWS's keys sign, and are never sent
    if provider == "azure_openai" and key:
        named["azure_ad_token"] = None  # one in the environment would be sent in place of the key
    if provider in ("bedrock", "bedrock_converse"):
        named.setdefault("timeout", 600)  # botocore gives up on a reply after a minute
    if provider == "ollama":
        headers = ({"authorization": f"Bearer {key}"} if key else {}) | named.pop("default_headers", {})
        return named | {"client_kwargs": {**named.get("client_kwargs", {}), "headers": headers}}
    if provider.startswith("google") and "default_headers" in named:
        named["additional_headers"] = named.pop("default_headers")
    return named | ({"api_key": key} if key else {})


@functools.cache
def _server_model(name: str, url: str, key: str | None, settings: str) -> BaseChatModel:
    from langchain_openai import ChatOpenAI

    from openclaw_skill.models.connections import SplitPoolClient

    chat = ChatOpenAI(
        model=name,
        base_url=url,
        api_key=SecretStr(key or _NO_KEY),
        http_async_client=SplitPoolClient(),
        **{"max_retries": 0, "use_responses_api": False, **json.loads(settings)},
    )
    return _without_account(chat, json.loads(settings))


def _without_account(chat: BaseChatModel, settings: dict[str, Any]) -> BaseChatModel:
    """OpenAI's SDK would tell any server the organization and project that the environment names."""
    for name in ("root_client", "root_async_client"):
        if client := getattr(chat, name, None):
            client.organization = settings.get("organization") or settings.get("openai_organization")
            client.project = None
    return chat


def _from_config(named: NamedModel) -> BaseChatModel:
    spec, url = named.model, named.base_url
    if url and _SERVER_SPEC.fullmatch(spec):
        raise InputError(f"{named.where} has a URL in model and another in base_url")
    if url and ":" not in spec:
        spec, url = f"{spec}@{url}", None
    # Metadata reaches callbacks, so the price is known inside a user's graph too. Not every class
    # counts its settings as its identity.
    behaviour = json.dumps([named.settings, named.headers], sort_keys=True, default=str)
    metadata = {**named.settings.get("metadata", {}), "settings_hash": digest(behaviour)}
    if named.price:
        metadata["price"] = {name: rate for name, rate in asdict(named.price).items() if rate is not None}
    headers = {"default_headers": named.filled_headers()} if named.headers else {}
    settings = json.dumps({**named.settings, **headers, "metadata": metadata}, default=str)
    return _named_model(named.where, spec, url, named.key(), settings)


@functools.lru_cache(maxsize=64)
def _named_model(where: str, spec: str, url: str | None, key: str | None, settings: str) -> BaseChatModel:
    given = json.loads(settings)
    try:
        with warnings.catch_warnings(
            action="ignore", category=UserWarning
        ):  # of the key that is refused below
            chat = _from_spec(spec, url, key, **given)
    except ValidationError as error:  # its own text quotes the input, with the key
        first = error.errors()[0]
        subject = "".join(f" {name!r}" for name in first["loc"][:1])
        raise InputError(f"bad setting{subject} in {where}: {redact(first['msg'])}") from None
    fields = type(chat).model_fields
    known = {*fields, *(field.alias for field in fields.values() if field.alias), *OWN_KEYS}
    refuse_unknown(given.keys() - {"default_headers"}, known, where)
    return chat


def is_embedded(chat: BaseChatModel) -> bool:
    """Checked by module name, since importing the class would import torch."""
    return any(base.__module__.startswith("openclaw_skill.models.local") for base in type(chat).__mro__)


def server_url(chat: BaseChatModel) -> str | None:
    """The address of a model that is not at its provider's default host."""
    return next((str(url) for name in _URL_FIELDS if (url := getattr(chat, name, None))), None)


def model_name(model: ModelLike) -> str:
    """What people see in results and reports."""
    if isinstance(model, str):
        return redact(model)
    fields = ("model_name", "model", "model_id", "deployment_name", "name")
    names = (getattr(model, field, None) for field in fields)
    return next((name for name in names if name and isinstance(name, str)), type(model).__name__)


def model_identity(chat: BaseChatModel) -> str:
    """A hash of everything that can change the model's replies."""
    fields = dict(chat)
    for value in fields.values():
        if isinstance(value, SecretStr):
            remember_secret(value.get_secret_value())
    settings = chat._identifying_params or (fields, type(chat))  # the class brings a user's own code
    named = (chat.metadata or {}).get("settings_hash")
    return fingerprint(type(chat).__name__, settings, server_url(chat), *([named] if named else []))
