"""Keeps this process's keys out of stored transcripts, where a tool's result or error may have put them."""

import json
import os
from typing import Any

from openclaw_skill.redaction import remembered_secrets
from openclaw_skill.skills.privacy.credentials import could_be_secret, is_secret_name

_SHORTEST = 8


class KeyMask:
    """Only exact values are masked: what merely looks like a key may be the task's data."""

    def __init__(self) -> None:
        named = (value for name, value in os.environ.items() if is_secret_name(name))
        values = {value.strip() for value in (*named, *remembered_secrets())}
        keys = [value for value in values if len(value) >= _SHORTEST and could_be_secret(value)]
        self._keys = sorted(keys, key=len, reverse=True)
        self._escaped = [json.dumps(key)[1:-1] for key in keys]

    def text(self, text: str) -> str:
        for key in self._keys:
            text = text.replace(key, "***")
        return text

    def dumped(self, dump: str) -> str:
        """JSON, with its texts masked."""
        has_key = any(key in dump for key in self._escaped)
        return json.dumps(self._within(json.loads(dump))) if has_key else dump

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._within(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._within, value))
        return self.text(value) if isinstance(value, str) else value
