"""One `[models.NAME]` table. It says where a key is, and never holds one."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from string import Template
from typing import Any, Self

from openclaw_skill.config.keys import refuse_unknown, typed
from openclaw_skill.errors import InputError
from openclaw_skill.redaction import has_url_secret, remember_secret

OWN_KEYS = ("model", "base_url", "api_key_env", "headers", "price")
_CREDENTIAL = re.compile(
    r"(^|[_-])(api[_-]?)?(key|token|secret|password|authorization|auth|cookie|credentials)$", re.IGNORECASE
)
_NOT_SECRET = re.compile(r"(cache|stop_reason|stop_sequence|eos|bos|pad)[_-](key|token)$", re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_]+")


@dataclass(frozen=True)
class Price:
    """Dollars a million tokens. Cached input costs as much as other input, unless it has a price."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    @classmethod
    def of(cls, table: object, where: str) -> Self:
        given = typed(table, (dict,), where)
        refuse_unknown(given, [one.name for one in fields(cls)], where)
        for name in {"input", "output", *given}:
            if type(value := given.get(name)) not in (int, float) or not 0 <= value < math.inf:
                raise InputError(f"{where} needs {name}, in dollars a million tokens: a number, 0 or more")
        return cls(**given)

    def dollars(self, sent: int, received: int, read: int, written: int) -> float:
        reading, writing = (self.input if one is None else one for one in (self.cache_read, self.cache_write))
        fresh = sent - read - written
        return (fresh * self.input + read * reading + written * writing + received * self.output) / 1e6


@dataclass(frozen=True)
class NamedModel:
    where: str  # for errors
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # may hold ${VARIABLE}
    price: Price | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # the provider's

    @classmethod
    def of(cls, table: object, where: str) -> Self:
        given = dict(typed(table, (dict,), where))
        headers = typed(given.pop("headers", {}), (dict,), f"headers in {where}")
        price = Price.of(given.pop("price"), f"price in {where}") if "price" in given else None
        texts = {key: typed(given.pop(key), (str,), f"{key} in {where}") for key in OWN_KEYS if key in given}
        written = [n for n, text in headers.items() if "${" not in typed(text, (str,), f"{n} in {where}")]
        for name in (*written, *_text_keys(given)):
            if _CREDENTIAL.search(name) and not _NOT_SECRET.search(name):
                raise InputError(
                    f"{name} in {where}: a key is only read from the environment. Write api_key_env ="
                    ' "VARIABLE", or "${VARIABLE}" in a header'
                )
        if not texts.get("model"):
            refuse_unknown(given, OWN_KEYS, f"{where}, which has no model")
            raise InputError(f"{where} needs a model")
        if not _VARIABLE.fullmatch(texts.get("api_key_env", "_")):
            raise InputError(f"api_key_env in {where} must be the name of an environment variable")
        if not re.match(r"https?://[^/\s]", texts.get("base_url", "http://_")):
            raise InputError(f"base_url in {where} must start with http:// or https:// and a host")
        if any(map(has_url_secret, texts.values())):
            raise InputError(f"the URL in {where} holds a key: use api_key_env or headers")
        return cls(where, **texts, headers=headers, price=price, settings=given)

    def key(self) -> str | None:
        return self._read(self.api_key_env) if self.api_key_env else None

    def filled_headers(self) -> dict[str, str]:
        templates = {name: Template(text) for name, text in self.headers.items()}
        values = {name: self._read(name) for text in templates.values() for name in text.get_identifiers()}
        return {name: text.safe_substitute(values) for name, text in templates.items()}

    def _read(self, variable: str) -> str:
        if not (value := os.environ.get(variable, "").strip()):
            raise InputError(f"{self.where} reads the environment variable {variable}, which is not set")
        if not (value.isascii() and value.isprintable()):  # the HTTP client's error would quote it
            raise InputError(f"the environment variable {variable} has characters that no header can hold")
        remember_secret(value)
        return value


def _text_keys(table: Mapping[str, Any]) -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _text_keys(value)
        elif isinstance(value, str):
            yield name
