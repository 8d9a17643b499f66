"""A progress bar and a log of steps, on stderr."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from openclaw_skill.cli.terminal import printable
from openclaw_skill.rollouts import Observer, Rollout

_ERRORS_SHOWN = 5


class ProgressDisplay(Observer):
    def __init__(self) -> None:
        console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._progress = Progress(
            TextColumn("rollouts"),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self._bar = self._progress.add_task("", total=None)
        self._requested = self._errors = 0

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def requested(self, rollouts: int) -> None:
        self._requested += rollouts
        self._progress.update(self._bar, total=self._requested)

    def finished(self, rollout: Rollout) -> None:
        self._progress.update(self._bar, advance=1)
        if rollout.score is not None:
            return
        self._errors += 1
        if self._errors <= _ERRORS_SHOWN:
            self.said(f"Task {rollout.task_id} is unscored: {rollout.error}")
        elif self._errors == _ERRORS_SHOWN + 1:
            self.said("More are unscored. `openclaw-skill report` lists them all.")

    def said(self, text: str) -> None:
        self._progress.console.print(printable(text))
