"""Each feature through Python, the CLI and a node of a parent graph, against an instant simulated model.

python benchmarks/interfaces.py [TASKS ...]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from langgraph.graph import START, StateGraph
from scale import CLI

sys.path.insert(0, str(Path(__file__).parent.parent))

import openclaw_skill as skill
from tests.support.learnable import reply
from tests.support.server import ModelServer, request_text


class Parent(TypedDict, total=False):
    stop_reason: str


def write_tasks(path: Path, count: int) -> Path:
    rng = random.Random(count)
    rows = ([f"w{rng.randrange(10**6)}" for _ in range(2)] for _ in range(count))
    path.write_text("".join(json.dumps({"question": " ".join(row), "answer": row[1]}) + "\n" for row in rows))
    return path


def through_python(command: str, tasks: Path, specs: list[str], out: str) -> None:
    if command in ("eval", "optimize"):
        (skill.evaluate if command == "eval" else skill.optimize)(tasks, specs[0], out=out)
    else:
        getattr(skill, command)(tasks, specs, out=out)


def through_cli(command: str, tasks: Path, specs: list[str], out: str) -> None:
    models = [
        word for spec in specs[: 1 if command in ("eval", "optimize") else 2] for word in ("--model", spec)
    ]
    subprocess.run([*CLI, command, tasks, *models, "--out", out], check=True, capture_output=True)


def through_node(command: str, tasks: Path, specs: list[str], out: str) -> None:
    """`skillopt_graph` ends before the final test, so it runs fewer rollouts than `optimize`."""
    loaded, agents = skill.load_tasks(tasks), [skill.ModelAgent(spec) for spec in specs]
    with skill.Run(out) as run:
        if command == "eval":
            graph = skill.evaluation_graph(run, loaded.for_evaluation(), agents[0])
        elif command == "optimize":
            split, blank = loaded.for_learning(), skill.Skill("blank", "For every request.")
            graph = skill.skillopt_graph(run, split.train, split.val, agents[0], specs[0], blank)
        elif command == "search":
            graph = skill.csts_graph(run, list(loaded), agents, specs[0], specs)
        else:
            graph = skill.learn_graph(run, loaded.for_learning(), agents, specs[0], specs, specs[0])
        StateGraph(Parent).add_node("inner", graph).add_edge(START, "inner").compile().invoke({})


def timed(interface: Callable[..., None], *arguments: object) -> str:
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        interface(*arguments, out)
        seconds = time.perf_counter() - started
        with skill.RunStore(out) as store:
            return f"{seconds:.2f} s ({sum(1 for _ in store.rollouts()):,})"


if __name__ == "__main__":
    server = ModelServer(lambda request: reply(request_text(request)), models=("a", "b"))
    with server, tempfile.TemporaryDirectory() as folder:
        specs = [server.spec("a"), server.spec("b")]
        timed(through_python, "optimize", write_tasks(Path(folder, "warm.jsonl"), 20), specs)
        print("| Command | Tasks | Python | CLI | Node |\n|---|---|---|---|---|")
        for command in ("eval", "optimize", "search", "learn"):
            for count in map(int, sys.argv[1:] or (20, 500)):
                tasks = write_tasks(Path(folder, "tasks.jsonl"), count)
                cells = [
                    timed(way, command, tasks, specs) for way in (through_python, through_cli, through_node)
                ]
                print(f"| `{command}` | {count} | {' | '.join(cells)} |", flush=True)
