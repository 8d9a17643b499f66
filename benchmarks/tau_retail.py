"""Does the tau-bench adapter score as tau-bench's own checker does? No model is used.

python -m benchmarks.tau_retail CHECKOUT [test|dev|train]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from langchain_core.language_models import FakeListChatModel

from examples.tau_retail import load_split, retail
from openclaw_skill import OwnAgent, evaluate, load_tasks
from openclaw_skill.tasks.simulated_user import STOP

# The actions to replay and the reply to end with, from a task's gold actions and outputs.
REPLAYS = {
    "gold actions, outputs said": lambda row: (row.actions, " ".join(row.outputs)),
    "gold actions, nothing said": lambda row: (row.actions, ""),
    "last action left out": lambda row: (row.actions[:-1], " ".join(row.outputs)),
}


def their_score(env, number: int, actions: list, reply: str) -> float:
    env.reset(number)
    for action in [
        *actions,
        sys.modules["tau_bench.types"].Action(name="respond", kwargs={"content": reply}),
    ]:
        if (response := env.step(action)).done:
            return response.reward
    raise AssertionError("the user did not end the conversation")


def replaying(plans: dict) -> OwnAgent:
    def replay(prompt, task, tools):
        actions, reply = plans[task.id]
        for action in actions:
            next(tool for tool in tools if tool.name == action.name).invoke(action.kwargs)
        return reply

    return OwnAgent(replay)


def main(checkout: Path, split: str = "test") -> None:
    sys.modules["litellm"] = SimpleNamespace(completion=None)  # only its simulated user calls that
    env = retail(checkout, "env").MockRetailDomainEnv("human", task_split=split, task_index=0)
    env.user = SimpleNamespace(reset=lambda instruction: "", step=lambda _: STOP, get_total_cost=float)
    tasks = load_tasks(
        load_split(checkout, split), user_model=FakeListChatModel(responses=[f"Hello. {STOP}"])
    )
    print("| Replay | Tasks | Its checker passes | Ours passes | Disagree |\n|---|---|---|---|---|")
    for name, plan in REPLAYS.items():
        plans = {f"{split}-{number}": plan(row) for number, row in enumerate(env.tasks)}
        theirs = [their_score(env, number, *planned) for number, planned in enumerate(plans.values())]
        with TemporaryDirectory() as out:
            ours = [
                task.score for task in evaluate(tasks, agent=replaying(plans), out=out, concurrency=2).tasks
            ]
        differing = [key for key, one, other in zip(plans, theirs, ours, strict=True) if one != other]
        print(
            f"| {name} | {len(plans)} | {sum(theirs):g} | {sum(ours):g} | {', '.join(differing) or 0} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
