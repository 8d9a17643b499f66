"""Keeps credentials out of error messages, which get printed, stored and traced."""

import os
import re

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
_URL_SECRET = re.compile(rf"([?&][\w-]{{0,30}}(?:{_SECRET_NAME.pattern})=)[^&\s'\"]+", re.IGNORECASE)
_SHORTEST_SECRET = 8  # shorter values, such as "true", would blank out ordinary words
_known: set[str] = set()


def remember_secret(value: str) -> None:
    """Redact a credential that was passed in code, not in the environment."""
    _known.add(value)


def remembered_secrets() -> frozenset[str]:
    return frozenset(_known)


def redact(text: str) -> str:
    secrets = _known | {value for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    # A key that was read from a file may end in a newline, which an error would show escaped.
    for secret in sorted(map(str.strip, secrets), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _URL_SECRET.sub(r"\1***", _URL_CREDENTIALS.sub("***", text))


def describe(error: BaseException) -> str:
    """An outside error as one safe line."""
    text = " ".join(redact(str(error)).split())[:500]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def has_url_secret(text: str) -> bool:
    return bool(_URL_CREDENTIALS.search(text) or _URL_SECRET.search(text))
