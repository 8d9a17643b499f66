"""A skill: instructions for an agent, with the scripts and references that go with them."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

import yaml

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest, fingerprint

MAX_NAME = 64
MAX_DESCRIPTION = 1024
MANUAL_ONLY = "disable-model-invocation"  # in the front matter, for Claude Code and OpenClaw
CODEX_SETTINGS = "agents/openai.yaml"
_PLAIN_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")


def skill_name(text: str) -> str:
    """The nearest valid skill name. Latin letters lose their accents, and other scripts stay."""
    if _PLAIN_NAME.fullmatch(text) and len(text) <= MAX_NAME:
        return text
    text = unicodedata.normalize("NFKC", text).lower()
    letters = unicodedata.normalize("NFKC", "".join(map(_spelling, text)).lower())
    name = "-".join(re.findall(r"[^\W_]+", letters))
    # A name cannot hold emoji or the vowel signs of Hindi and Thai, so a hash keeps such names apart.
    has_vowel_signs = any("\u0590" <= c < "\u2000" and unicodedata.category(c)[0] == "M" for c in text)
    ending = f"-{digest(text)[:6]}" if has_vowel_signs or not (name or text.isascii()) else ""
    return (name[: MAX_NAME - len(ending)].strip("-") or "skill") + ending


def _spelling(character: str) -> str:
    plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return plain or character * (character.isalnum() and "LATIN" not in unicodedata.name(character, ""))


@dataclass(frozen=True)
class Skill:
    """Immutable: change one with `dataclasses.replace`. The body never includes the front matter."""

    name: str
    description: str
    body: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # by path in the skill's folder
    executable: frozenset[str] = frozenset()
    metadata: Mapping[str, str] = field(default_factory=dict)
    optional_keys: Mapping[str, str] = field(default_factory=dict)  # license, compatibility, allowed-tools

    def __post_init__(self) -> None:
        if self.name != skill_name(self.name):
            raise InputError(f"{self.name!r} is not a valid skill name: try {skill_name(self.name)!r}")
        if not self.description.strip() or len(self.description) > MAX_DESCRIPTION:
            raise InputError(f"skill {self.name} needs a description of 1 to {MAX_DESCRIPTION} characters")
        for path in self.files:
            parts = PurePosixPath(path).parts
            if not parts or parts[0] in ("/", "//", "SKILL.md") or ".." in parts or "\0" in path:
                raise InputError(f"skill {self.name} cannot hold a file at {path!r}")
        # What was scored must be what a saved copy reads back as.
        object.__setattr__(self, "body", re.sub(r"\r\n?", "\n", self.body).rstrip().lstrip("\n"))
        object.__setattr__(self, "description", self.description.strip())

    @cached_property
    def version(self) -> str:
        """A hash of the whole skill."""
        return fingerprint(self)[:16]

    @cached_property
    def content(self) -> str:
        """A hash of what an agent can see of the skill, so a change of metadata repeats no rollout."""
        return fingerprint(self.name, self.description, self.body, self.files, self.executable)

    @cached_property
    def manual_only(self) -> bool:
        """Whether its author allows it only when a person asks for it by name."""
        if self.metadata.get(MANUAL_ONLY, "").strip().lower() in ("true", "yes", "on", "1"):
            return True
        try:
            settings = yaml.safe_load(self.files[CODEX_SETTINGS])
            return str(settings["policy"]["allow_implicit_invocation"]).lower() == "false"
        except (LookupError, TypeError, ValueError, RecursionError, yaml.YAMLError):
            return False  # Codex, too, ignores settings that it cannot read

    def __hash__(self) -> int:
        return hash(self.version)
