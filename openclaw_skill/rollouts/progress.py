"""A log of steps above a line that counts rollouts and money: on stderr, or under a notebook's cell."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from openclaw_skill.models.usage import dollars
from openclaw_skill.rollouts.budget import Budget
from openclaw_skill.rollouts.observer import Observer
from openclaw_skill.rollouts.rollout import Rollout
from openclaw_skill.terminal import in_notebook, printable

_ERRORS_SHOWN = 5
_REDRAW_SECONDS = 0.25


class ProgressDisplay(Observer):
    """Only the log, which is all that suits a file."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._requested = self._finished = self._errors = 0
        self._drawn_at = 0.0

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Shows the count meanwhile. It would garble a question to the user."""
        yield

    def requested(self, rollouts: int) -> None:
        self._requested += rollouts
        self._draw()

    def finished(self, rollout: Rollout) -> None:
        self._finished += 1
        if self._finished == self._requested or time.monotonic() > self._drawn_at + _REDRAW_SECONDS:
            self._drawn_at = time.monotonic()
            self._draw()
        if rollout.score is not None:
            return
        self._errors += 1
        if self._errors <= _ERRORS_SHOWN:
            self.said(f"Task {rollout.task_id} is unscored: {rollout.error}")
        elif self._errors == _ERRORS_SHOWN + 1:
            self.said("More are unscored. `openclaw-skill report` lists them all.")

    def said(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    @property
    def _count(self) -> str:
        spent = self._budget.purse.spent
        return f"{self._finished:,}/{self._requested:,} rollouts" + (f", {dollars(spent)}" if spent else "")

    def _draw(self) -> None:
        pass


class _TerminalDisplay(ProgressDisplay):
    def __init__(self, budget: Budget) -> None:
        super().__init__(budget)
        self._progress = Progress(
            BarColumn(),
            TextColumn("{task.description}"),
            TimeElapsedColumn(),
            console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
            transient=True,
            refresh_per_second=2,
            redirect_stdout=sys.stdout.isatty(),  # what a program prints into a pipe stays there
        )
        self._bar = self._progress.add_task("", total=None)

    @contextmanager
    def counting(self) -> Iterator[None]:
        with self._progress:
            yield

    def said(self, text: str) -> None:
        self._progress.console.print(printable(text))

    def _draw(self) -> None:
        self._progress.update(
            self._bar, description=self._count, total=self._requested, completed=self._finished
        )


class _NotebookDisplay(ProgressDisplay):
    """One output that is rewritten in place, so it needs no widgets."""

    def __init__(self, budget: Budget) -> None:
        from IPython.display import display

        super().__init__(budget)
        self._steps: list[str] = []
        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def said(self, text: str) -> None:
        self._steps.append(printable(text))
        self._draw()

    def _draw(self) -> None:
        self._output.update({"text/plain": "\n".join([*self._steps, self._count])}, raw=True)


def display_for(budget: Budget, wanted: bool | None) -> ProgressDisplay | None:
    """Unless it is asked for, only where a person is watching."""
    if wanted is False:
        return None
    if in_notebook():
        return _NotebookDisplay(budget)
    if sys.stderr and sys.stderr.isatty():
        return _TerminalDisplay(budget)
    return ProgressDisplay(budget) if wanted else None
