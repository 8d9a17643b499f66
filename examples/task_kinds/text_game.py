"""TextWorld: win a text game one command at a time. Rows name a `gamefile`, as ALFWorld's do.

Needs `pip install textworld`, whose `tw-make` generates games.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import textworld
from langchain_core.tools import tool

from examples.task_kinds.common import Row, load_rows, main
from openclaw_skill.fingerprint import digest
from openclaw_skill.tasks import Attempt, Score, Task, TaskSet

MAX_STEPS = 50


class Play:
    """One rollout's game. Its `tools` go to the agent, and the verifier gets the whole object."""

    def __init__(self, file: Path) -> None:
        wanted = textworld.EnvInfos(admissible_commands=True, won=True, lost=True)
        self.game = textworld.start(str(file), wanted)
        self.state, self.steps = self.game.reset(), 0

        @tool
        async def act(command: str) -> str:
            """Give the game one command, and see what happens."""
            return self.step(command.strip().lower())

        self.tools = [act]

    def step(self, command: str) -> str:
        if self.state.won or self.state.lost or self.steps == MAX_STEPS:
            return "The game is over."
        self.steps += 1
        # The interpreter runs on the host, and its own commands, such as `save`, write files there.
        if command not in self.state.admissible_commands:
            return f"Nothing happens.\n{self.choices()}"
        self.state, _, _ = self.game.step(command)
        return "You won." if self.state.won else "You lost." if self.state.lost else self.view()

    def view(self) -> str:
        scene = self.state.feedback.split("\n>")[0]  # a status bar follows the prompt
        words = (line.strip() for line in scene.splitlines() if any(map(str.isalpha, line)))  # not the logo
        return "\n".join([*words, self.choices()])

    def choices(self) -> str:
        return f"Commands: {', '.join(self.state.admissible_commands)}"

    def close(self) -> None:
        self.game.close()


@dataclass(frozen=True)
class Game:
    file: Path

    @property
    def identity(self) -> object:
        """Stored rollouts follow the game's content and rules, wherever the file lies."""
        return digest(self.file.read_bytes()), Play

    @asynccontextmanager
    async def __call__(self) -> AsyncIterator[Play]:
        with closing(Play(self.file)) as play:
            yield play


def won(attempt: Attempt) -> Score:
    play = attempt.environment
    return Score(1.0) if play.state.won else Score(0.0, f"The game was not won in {play.steps} steps.")


def to_task(row: Row, root: Path) -> Task:
    file = (root / row["gamefile"]).resolve(strict=True)
    with closing(Play(file)) as play:
        prompt = f"Win this text game with the act tool.\n\n{play.view()}"
    return Task(
        prompt,
        id=row["gamefile"],
        family=row["task_type"],
        environment=Game(file),
        verifier=won,
        max_turns=MAX_STEPS + 1,
    )


def load(data: str | Path) -> TaskSet:
    return load_rows(data, to_task)


if __name__ == "__main__":
    main(load, __doc__)
