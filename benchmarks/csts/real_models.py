"""The paper's ablation: held-out success with each method's skills, for their writers and an outsider.

python benchmarks/csts/real_models.py [ROW ...] [--tasks FAMILY ...] [--levels LEVEL ...] [--out DIR]

The task sets run side by side, so that the embedded models batch them. The same command resumes.
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from openclaw_skill.agents import ModelAgent
from openclaw_skill.graphs.csts import SearchSettings, csts_graph, load_trees
from openclaw_skill.graphs.csts.export import path_skills
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.models import ModelLike, model_name
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.rollouts import Run
from openclaw_skill.rollouts.statistics import compare
from openclaw_skill.skills import merge_skills
from openclaw_skill.tasks import TaskSet
from openclaw_skill.tasks.generated import FAMILIES, generate_tasks

SEARCHES = {
    "one-model": SearchSettings.of("paper", {"assess": False, "self_samples": 1}),
    "gen-only": SearchSettings.of("paper", {"assess": False}),
    "paper": SearchSettings.of("paper"),
    "default-search": SearchSettings.of("default", {"assess": True}),
}
# What each part of the method adds: a row, and the row without that part.
PARTS = {"CSN-Gen": ("gen-only", "one-model"), "CSN-Assess": ("paper", "gen-only")}
LEVELS = ("medium", "hard")


@dataclass(frozen=True)
class Study:
    sets: Mapping[str, TaskSet]  # each is learned from, and tested with its own skills
    searchers: Sequence[ModelLike]  # the last one is also the synthesizer, and the lone model
    judges: Sequence[ModelLike]
    outsider: ModelLike  # it takes no part until the test

    @property
    def models(self):
        return [*reversed(self.searchers), self.outsider]


def joined(sets, suffix=""):
    splits = ([task for each in sets for task in getattr(each, name)] for name in ("train", "val", "test"))
    return TaskSet(*([replace(task, id=task.id + suffix) for task in split] for split in splits))


def families_study(kinds=tuple(FAMILIES), levels=LEVELS):
    sets = {
        level: joined([generate_tasks(kinds, difficulty=level, train=4, val=3, test=3, seed=11)], f"-{level}")
        for level in levels
    }
    outsider, *searchers = (
        ChatLocal(model=name, max_tokens=256, engine="int8")
        for name in (
            "HuggingFaceTB/SmolLM2-360M-Instruct",
            "HuggingFaceTB/SmolLM2-1.7B-Instruct",
            "HuggingFaceTB/SmolLM3-3B",
            "ibm-granite/granite-3.3-2b-instruct",
        )
    )
    return Study(sets, searchers, searchers, outsider)


async def search(study, out, row, tasks, settings):
    """The skills of one tree for each family, and the rollouts that they took."""
    writer = study.searchers[-1]
    agents = [ModelAgent(model) for model in ([writer] if row == "one-model" else study.searchers)]
    families = {}
    for task in tasks.train:
        families.setdefault(task.family, []).append(task)
    async with Run(out) as run:
        run.begin("search", {"row": row}, agents, tasks.train)
        firsts = [family[0] for family in families.values()]
        graph = csts_graph(run, firsts, agents, writer, study.judges, settings=settings, siblings=tasks.train)
        await graph.ainvoke({})
        trees = load_trees(run.store)
        winners = Counter(tree.node(link.node).origin for tree in trees for link in tree.path)
        statuses = Counter(tree.status for tree in trees)
        print(f"{out}, {row}: {dict(statuses)}; winners {dict(winners)}", flush=True)
        paths = (path_skills(run.store, tree, [t.prompt for t in families[tree.family]]) for tree in trees)
        return merge_skills(skill for path in paths for skill in path), run.budget.rollouts


async def study_set(study, out, rows, tasks):
    """By row, each model's test rollouts and the rollouts of the search."""

    async def in_turn(folder, rows):
        return {row: await search(study, out / folder, row, tasks, SEARCHES[row]) for row in rows}

    # The paper's rows share much of their work, so they take turns in one run folder.
    paper, default = await asyncio.gather(
        in_turn("paper", [row for row in rows if row != "default-search"]),
        in_turn("default", [row for row in rows if row == "default-search"]),
    )
    found, agents = {"no-skill": ((), 0), **paper, **default}, list(map(ModelAgent, study.models))
    async with Run(out / "test", concurrency=32) as run:
        run.begin("eval", {"rows": list(found)}, agents, tasks.test)
        tested = {row: [] for row in found}
        for agent in agents:
            arms = (run.rollouts(requests_for(tasks.test, [agent], skills)) for skills, _ in found.values())
            for row, rollouts in zip(found, await asyncio.gather(*arms), strict=True):
                tested[row].append(rollouts)
    return {row: (tested[row], spent) for row, (_, spent) in found.items()}


def gain(models, row, against):
    pairs = [pair for rollouts in models for pair in zip(rollouts[against], rollouts[row], strict=True)]
    if not (found := compare(pairs)):
        return "unscored"
    low, high = (100 * end for end in found.interval)
    return f"{100 * (found.score - found.baseline):+.1f} ({low:+.0f} to {high:+.0f})"


def success(rollouts):
    scores = [rollout.score for rollout in rollouts if rollout.score is not None]
    lost = f" ({len(rollouts) - len(scores)} unscored)" if len(scores) < len(rollouts) else ""
    return (f"{fmean(scores):.0%}" if scores else "-") + lost


async def table(study, out, rows):
    """The lines of a Markdown table. Gains are in points, with 95% intervals over the tasks."""
    sets = await asyncio.gather(*(study_set(study, out / name, rows, t) for name, t in study.sets.items()))
    spent = {row: sum(one[row][1] for one in sets) for row in sets[0]}
    models = [
        {row: [rollout for one in sets for rollout in one[row][0][number]] for row in spent}
        for number in range(len(study.models))
    ]

    def gains(*rows):
        return [gain(some, *rows) for some in (models[:-1], models[-1:], models)]

    names = [model_name(model).rpartition("/")[2] for model in study.models]
    lines = [["Skills", *names, "Gain: searchers", "Gain: outsider", "Gain: all", "Rollouts to learn"]]
    lines.append(["---"] * len(lines[0]))
    for row, count in spent.items():
        cells = [success(rollouts[row]) for rollouts in models]
        lines.append([row, *cells, *([""] * 3 if row == "no-skill" else gains(row, "no-skill")), str(count)])
    for part, pair in PARTS.items():
        if spent.keys() >= set(pair):
            lines.append([f"{part}: {' less '.join(pair)}", *[""] * len(names), *gains(*pair), ""])
    return [f"| {' | '.join(line)} |" for line in lines]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(SEARCHES)}; by default, all")
    parser.add_argument("--tasks", nargs="+", choices=FAMILIES, default=list(FAMILIES), help="task families")
    parser.add_argument("--levels", nargs="+", choices=["easy", *LEVELS], default=LEVELS)
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(SEARCHES):
        parser.error(f"there is no row {min(unknown)}: choose from {', '.join(SEARCHES)}")
    study = families_study(arguments.tasks, arguments.levels)
    print("\n".join(asyncio.run(table(study, arguments.out, arguments.rows or SEARCHES))))
