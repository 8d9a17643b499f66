"""A skill: instructions for an agent, with the scripts and references that go with them."""

import base64
import copy
import itertools
import re
import unicodedata
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import ClassVar

import yaml

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest, fingerprint

DOCUMENT = "SKILL.md"
MAX_NAME = 64
MAX_DESCRIPTION = 1024
MANUAL_ONLY = "disable-model-invocation"  # in the front matter, for Claude Code and OpenClaw
CODEX_SETTINGS = "agents/openai.yaml"
_PLAIN_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
# Where authors and their tools keep a skill's test cases, expected answers and recorded runs.
_EVALUATION = re.compile(
    r"""(.*/)? \.?evals/ .*
    | (eval|evaluations?|iteration-\d+) / .*
    | (.*/)? [^/]*-workspace/iteration-\d+/ .*
    | (.*/)? ([^/]*[._-])? evals? ([_-](set|cases|queries|metadata|results))? \.(jsonl?|ya?ml|toml|[ct]sv)
    | (grading|benchmark)\.json""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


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


def free_name(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name-2`, `name-3` and so on that is not taken."""
    numbered = (f"{name[: MAX_NAME - len(str(n)) - 1].rstrip('-')}-{n}" for n in itertools.count(2))
    return next(one for one in itertools.chain([name], numbered) if one not in taken)


def _spelling(character: str) -> str:
    plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    other_script = character.isalnum() and "LATIN" not in unicodedata.name(character, "")
    return plain or (character if other_script else "")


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
    # Evaluation files, in base64. They move here from `files`, so that they are saved but no agent gets them.
    withheld: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The rest is how it was written and where it came from, which makes it no other skill.
    document: str = field(default="", repr=False, compare=False)  # the SKILL.md that it was read from
    modes: Mapping[str, int] = field(default_factory=dict, repr=False, compare=False)  # the unusual ones
    ancestors: tuple[str, ...] = field(default=(), repr=False, compare=False)  # versions that it grew from
    room: ClassVar[int | None] = None  # see `within`

    def __post_init__(self) -> None:
        if self.name != skill_name(self.name):
            shown = self.name[: 2 * MAX_NAME]
            raise InputError(f"{shown!r} is not a valid skill name: try {skill_name(self.name)!r}")
        if not self.description.strip():
            raise InputError(f"skill {self.name} needs a description")
        for path in (*self.files, *self.withheld):
            parts = PurePosixPath(path).parts
            if not parts or parts[0] in ("/", "//", DOCUMENT) or ".." in parts or "\0" in path:
                raise InputError(f"skill {self.name} cannot hold a file at {path!r}")
        # What was scored must be what a saved copy reads back as.
        object.__setattr__(self, "body", re.sub(r"\r\n?", "\n", self.body).rstrip().lstrip("\n"))
        object.__setattr__(self, "description", self.description.strip())
        if hidden := set(filter(_EVALUATION.fullmatch, self.files)):
            moved = {path: base64.b64encode(self.files[path]).decode() for path in sorted(hidden)}
            object.__setattr__(self, "withheld", {**self.withheld, **moved})
            object.__setattr__(self, "files", {k: v for k, v in self.files.items() if k not in hidden})
        # A new skill is its own first ancestor, so whatever `replace` makes of it knows where it began.
        object.__setattr__(self, "ancestors", tuple(self.ancestors) or (self.version,))

    @property
    def all_files(self) -> dict[str, bytes]:
        """What is saved beside SKILL.md: `files`, and those that are withheld from agents."""
        return {**self.files, **{path: base64.b64decode(text) for path, text in self.withheld.items()}}

    @property
    def references(self) -> dict[str, bytes]:
        """The texts that an agent is to read when the instructions send it there."""
        return {
            path: self.files[path]
            for path in sorted(self.files)
            if path.startswith("references/") and path.endswith((".md", ".txt"))
        }

    def within(self, room: int) -> "Skill":
        """The same skill, of which one prompt shows at most this many bytes. The limit is never stored."""
        shortened = copy.copy(self)
        vars(shortened).update(room=room, version=self.version, content=digest(f"{self.content} {room}"))
        return shortened

    @cached_property
    def version(self) -> str:
        """A hash of the whole skill. Stored runs and libraries refer to it, so its recipe is fixed."""
        parts = [self.name, self.description, self.body, self.all_files, self.executable]
        return fingerprint((("Skill", []), [*parts, self.metadata, self.optional_keys]))[:16]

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
