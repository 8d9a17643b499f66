"""tau-bench's retail tasks: a simulated customer, the shop's tools, and a check of the database.

git clone https://github.com/sierra-research/tau-bench
python examples/tau_retail.py tau-bench --model SPEC --user-model SPEC [--optimizer SPEC]
"""

import argparse
import importlib
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Lock
from types import ModuleType

from langchain_core.tools import StructuredTool

from openclaw_skill import Attempt, ModelAgent, Task, TaskSet, evaluate, load_tasks, optimize
from openclaw_skill.tasks import SimulatedUser
from openclaw_skill.tasks.subsets import differences

HAND_OVER = "transfer_to_human_agents"


def retail(checkout: Path, name: str) -> ModuleType:
    """One of its modules. Its packages' own files are passed over, since they import litellm."""
    for package in ("tau_bench", "tau_bench.envs", "tau_bench.envs.retail"):
        folder = checkout.joinpath(*package.split("."))
        sys.modules.setdefault(package, ModuleType(package)).__path__ = [str(folder)]
    return importlib.import_module(f"tau_bench.envs.retail.{name}")


class Store:
    def __init__(self, checkout: Path) -> None:
        self.data, self.handed_over, self.lock = retail(checkout, "data").load_data(), False, Lock()
        self.actions = {t.get_info()["function"]["name"]: t for t in retail(checkout, "tools").ALL_TOOLS}
        self.tools = [self.tool(**action.get_info()["function"]) for action in self.actions.values()]

    def tool(self, name: str, description: str, parameters: dict) -> StructuredTool:
        def use(**arguments: object) -> str:
            return self.act(name, arguments)

        return StructuredTool(name=name, description=description, args_schema=parameters, func=use)

    def act(self, name: str, arguments: dict) -> str:
        with self.lock:
            if self.handed_over:
                return "Error: the conversation has ended."
            self.handed_over = name == HAND_OVER
            try:
                return self.actions[name].invoke(data=self.data, **arguments)
            except Exception as error:
                return f"Error: {error}"


@asynccontextmanager
async def opened(checkout: Path):
    yield Store(checkout)


@dataclass(frozen=True)
class Outcome:
    """The database is as the gold actions leave it, and the agent said each of the `outputs`."""

    checkout: Path
    actions: list[tuple[str, dict]]
    outputs: list[str]

    def __call__(self, attempt: Attempt) -> tuple[bool, str]:
        gold, found = Store(self.checkout), attempt.environment.data
        for name, arguments in self.actions:
            if name != HAND_OVER:
                gold.act(name, arguments)
        faults = []
        if found != gold.data:
            faults = [*islice(differences(gold.data, found, ""), 5)] or ["a record has a field too many"]
        replies = [
            m.text.lower().replace(",", "") for m in attempt.messages if m.type == "ai" and not m.tool_calls
        ]
        unsaid = [text for text in self.outputs if not any(text.lower() in reply for reply in replies)]
        faults += [f"the customer was not told {text}" for text in unsaid]
        return not faults, "; ".join(faults)


def load_split(checkout: Path, split: str) -> list[Task]:
    rows = getattr(retail(checkout, f"tasks_{split}"), f"TASKS_{split.upper()}")
    return [
        Task(
            "",
            id=f"{split}-{number}",
            user=SimulatedUser(row.instruction, max_turns=30),
            environment=partial(opened, checkout),
            verifier=Outcome(checkout, [(action.name, action.kwargs) for action in row.actions], row.outputs),
        )
        for number, row in enumerate(rows)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--user-model", help="plays the customer; by default --model")
    parser.add_argument("--optimizer", help="learn a skill on train and dev; without it, only evaluate")
    args = parser.parse_args()
    splits = TaskSet(*(load_split(args.checkout, split) for split in ("train", "dev", "test")), name="retail")
    tasks = load_tasks(splits, user_model=args.user_model)
    agent = ModelAgent(args.model, system_prompt=retail(args.checkout, "wiki").WIKI)
    print(optimize(tasks, agent, optimizer=args.optimizer) if args.optimizer else evaluate(tasks, agent))
