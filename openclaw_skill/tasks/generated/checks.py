"""Checkers that look at the workspace, never at what the agent says."""

from collections.abc import Iterable
from dataclasses import dataclass
from shlex import quote
from typing import ClassVar

from openclaw_skill.tasks.score import Attempt, Score
from openclaw_skill.tasks.transcript import shorten

_QUOTED_CHARACTERS = 120


@dataclass(frozen=True)
class Check:
    """`probe` must print `expected`, apart from blank lines and spacing."""

    subject: str
    probe: str
    expected: str


def holds(path: str, lines: Iterable[str]) -> Check:
    return Check(path, f"cat {quote(path)}", "\n".join(lines))


def counts(path: str, number: int) -> Check:
    """The file's one line starts with the number, so that `wc` may print a file name after it."""
    return Check(path, f"awk '{{print $1}}' {quote(path)}", str(number))


def passes(subject: str, test: str) -> Check:
    return Check(subject, f"{test} && echo yes || echo no", "yes")


@dataclass(frozen=True)
class CheckedStep:
    name: str
    prompt: str
    checks: tuple[Check, ...]  # they must still hold once the later steps are done

    @property
    def identity(self) -> object:
        """Stored keys and trees refer to it, so its recipe is fixed."""
        return ("Step", []), [self.name, self.prompt, self.checks]


@dataclass(frozen=True)
class Checker:
    """Scores 1 if every step is done and 0 otherwise. The details say which steps were."""

    steps: tuple[CheckedStep, ...]
    needs_sandbox: ClassVar[bool] = True

    async def __call__(self, attempt: Attempt) -> Score:
        problems: dict[str, str] = {}
        async with attempt.fork() as sandbox:
            for step in self.steps:
                for check in step.checks:
                    found = _tidy((await sandbox.exec(check.probe, timeout=20)).stdout)
                    if found != (expected := _tidy(check.expected)):
                        problems[step.name] = (
                            f"{check.subject}: expected {_quoted(expected)}, found {_quoted(found)}"
                        )
                        break
        details = {step.name: float(step.name not in problems) for step in self.steps}
        return Score(float(not problems), "\n".join(problems.values()), details)


def _tidy(text: str) -> str:
    return "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


def _quoted(text: str) -> str:
    return repr(shorten(text, _QUOTED_CHARACTERS)) if text else "nothing"
