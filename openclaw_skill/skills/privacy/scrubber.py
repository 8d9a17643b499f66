"""Replaces what is private in a text with placeholders such as <EMAIL>."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote

from openclaw_skill.redaction import remembered_secrets
from openclaw_skill.skills.privacy.credentials import (
    SECRET,
    could_be_secret,
    credentials_in,
    is_opaque,
    is_secret_name,
    label_for,
)
from openclaw_skill.skills.privacy.finding import Finding
from openclaw_skill.skills.privacy.personal import details_in
from openclaw_skill.skills.skill import Skill

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

_ENV_FILE = re.compile(r"(?<![a-z])(?:dot|print)?env(?:rc)?(?![a-z])")
_KEY_FILE = re.compile(r"token|secret|passw|credential|(?<![a-z])key", re.IGNORECASE)
_MAY_NAME = re.compile(rf"{_ENV_FILE.pattern}|{_KEY_FILE.pattern}|config|settings", re.IGNORECASE)
_LONGEST_SKIMMED = 4_000
_SETTING = re.compile(r"""\b([A-Za-z_]\w*) ?= ?(?:"([^"\n]*)"|'([^'\n]*)'|(\S+))""")
_KEY_LIKE = re.compile(r"(?=.*[A-Za-z]\d+[A-Za-z]+\d)[\w+=-]{10,200}")  # whatever its variable is called
_LARGEST_FILE = 100_000  # settings are small, and a data file is read where the agent shows it
_SHORTEST_WORD = 6  # a shorter secret with no digit, or no letter, is also an ordinary word or number
_LONG_SECRET = 12  # these are found even inside a longer word


class Scrubber:
    """Call it on a text. A secret with no telling format is found only if it is in the environment, or
    was named in something that the scrubber has read. What the user wrote in `own` is left as it is."""

    def __init__(self, own: Skill | None = None) -> None:
        files = own.files if own else {}
        written = [own.description, own.body] if own else []
        self._own = "\n".join([*written, *files, *(data.decode(errors="replace") for data in files.values())])
        self._known: dict[str, str] = {}
        for value in remembered_secrets():
            self._remember(value, SECRET)
        for name, value in sorted(os.environ.items()):
            if is_secret_name(name) or _KEY_LIKE.fullmatch(value):
                self._remember(value, label_for(name))
            elif "://" in value:
                self.read(value)

    def read(self, text: str, source: str = "") -> None:
        """Learn the secrets that a text names. `source` is its path, or the command that printed it."""
        plain = _with_line_breaks(text)
        for start, end, label in credentials_in(plain):
            self._remember(text[start:end], label)
        if _ENV_FILE.search(source):
            for name, *forms in _SETTING.findall(plain):
                if is_opaque(value := "".join(forms)) or is_secret_name(name):
                    self._remember(value, label_for(name))
        elif _KEY_FILE.search(source) and is_opaque(text.strip()):
            self._remember(text, SECRET)

    def read_files(self, files: Mapping[str, str | bytes]) -> None:
        for path, data in files.items():
            if len(data) <= _LARGEST_FILE:
                self.read(data if isinstance(data, str) else data.decode(errors="replace"), path)

    def read_messages(self, messages: Iterable["BaseMessage"]) -> None:
        calls: dict[str, str] = {}
        for message in messages:
            for call in getattr(message, "tool_calls", ()):
                calls[call["id"]] = f"{call['name']} {json.dumps(call['args'], ensure_ascii=False)}"
                self.read(calls[call["id"]])
            self.read(message.text, calls.get(getattr(message, "tool_call_id", ""), ""))

    def skim(self, text: str, source: str = "") -> None:
        """`read`, for a great many texts: only short ones that are likely to name a secret."""
        if text and len(text) <= _LONGEST_SKIMMED and _MAY_NAME.search(source or text):
            self.read(text, source)

    def __call__(self, text: str, placeholder: str = "<{}>") -> str:
        return self._replaced(text, lambda _, label: placeholder.format(label))

    def numbering(self) -> Callable[[str], str]:
        """For data and commands that must still work: each value becomes a plain word of its own."""
        numbers: dict[str, int] = {}

        def word(value: str, label: str) -> str:
            return f"REDACTED_{label}_{numbers.setdefault(value, len(numbers) + 1)}"

        return lambda text: self._replaced(text, word)

    def _replaced(self, text: str, stand_in: Callable[[str, str], str]) -> str:
        plain = _with_line_breaks(text)
        found = [*self._known_in(plain), *credentials_in(plain), *details_in(plain)]
        pieces, done = [], 0
        for start, end, label in sorted(found, key=lambda finding: (finding.start, -finding.end)):
            if end > done and text[start:end] not in self._own:
                if start >= done:
                    pieces += [text[done:start], stand_in(text[start:end], label)]
                done = end
        return "".join([*pieces, text[done:]])

    def _remember(self, value: str, label: str) -> None:
        value = value.strip()
        ordinary = len(value) < _SHORTEST_WORD and (value.isalpha() or value.isdigit())
        if could_be_secret(value) and not ordinary:
            for form in (value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace")):
                if self._known.get(plain := _with_line_breaks(form), SECRET) == SECRET:
                    self._known[plain] = label

    def _known_in(self, text: str) -> Iterator[Finding]:
        for value, label in self._known.items():
            if value in text:
                alone = r"(?:(?<![A-Za-z0-9])|(?<=\s-[a-z])){}(?![A-Za-z0-9])"
                pattern = ("{}" if len(value) >= _LONG_SECRET else alone).format(re.escape(value))
                yield from (Finding(*match.span(), label) for match in re.finditer(pattern, text))


def _with_line_breaks(text: str) -> str:
    """JSON writes a line break as a letter, which would join the next word. Positions stay as they are."""
    return re.sub(r"\\[nrt]", " \n", text)
