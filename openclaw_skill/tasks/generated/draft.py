"""One task while a family writes it."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from openclaw_skill.tasks.generated.checks import Check, CheckedStep

Difficulty = Literal["easy", "medium", "hard"]

WORDS = (  # none is part of another, so a search for one finds no other
    *("amber", "birch", "cedar", "delta", "eagle", "fern", "grove", "harbor", "iris", "jade"),
    *("koala", "lemon", "maple", "north", "olive", "pearl", "quartz", "river", "stone", "tiger"),
    *("union", "violet", "willow", "zebra", "coral", "frost", "honey", "lunar", "mango", "ocean"),
)


@dataclass
class TaskDraft:
    """Easy: inputs are at hand. Medium: their paths need quoting. Hard: they are hidden and hold traps."""

    random: random.Random
    difficulty: Difficulty
    files: dict[str, str] = field(default_factory=dict)
    setup: str = ""
    steps: list[CheckedStep] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)  # the names and numbers that the prompts use
    _used: set[str] = field(default_factory=set)

    @property
    def hard(self) -> bool:
        return self.difficulty == "hard"

    def word(self) -> str:
        """A word that this task has not used yet."""
        word = self.random.choice([word for word in WORDS if word not in self._used])
        self._used.add(word)
        return word

    def output(self, ending: str = "txt") -> str:
        return f"{self.word()}.{ending}"

    def input(self, ending: str, lines: Iterable[str]) -> tuple[str, str]:
        """Add a file. Returns its path, and how a prompt refers to it."""
        name = path = mention = self.output(ending)
        if self.difficulty == "medium":
            path = f"{self.word()} data/{name}"
            mention = f'"{path}"'
        elif self.hard:
            path = f"{self.word()}/{self.word()} data/{name}"
            mention = f"{name} (in some subfolder)"
        self.files[path] = "".join(f"{line}\n" for line in lines)
        return path, mention

    def step(self, name: str, prompt: str, *checks: Check) -> None:
        self.steps.append(CheckedStep(name, prompt, checks))

    def note(self, **values: object) -> None:
        self.values |= {name: str(value) for name, value in values.items()}
