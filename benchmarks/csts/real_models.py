"""Held-out success with the skills of each method, for the models that wrote them and one that wrote none.

python benchmarks/csts/real_models.py [ROW ...] [--study smol | families] [--out DIR]

The rows share one run folder, so work that two of them need is done once, and the same command resumes.
Each stage has a process of its own, which loads only the models that the stage calls.
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from statistics import fmean

from openclaw_skill.agents import ModelAgent
from openclaw_skill.graphs.csts import SearchSettings, csts_graph, load_trees
from openclaw_skill.graphs.csts.export import path_skills
from openclaw_skill.graphs.demo import OPTIMIZE, SEARCH, smol
from openclaw_skill.graphs.learn import alearn
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.models import ModelLike, model_name
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.rollouts import Run, RunStore
from openclaw_skill.rollouts.statistics import compare
from openclaw_skill.skills import merge_skills
from openclaw_skill.tasks import TaskSet
from openclaw_skill.tasks.generated import generate_tasks

SEARCHES = {
    "one-model": SearchSettings.of("paper", {"assess": False, "self_samples": 1}),
    "gen-only": SearchSettings.of("paper", {"assess": False}),
    "paper": SearchSettings.of("paper"),
    "default-search": SearchSettings.of("default"),
    "demo-search": SearchSettings.of("default", SEARCH),
}
ROWS = ("no-skill", *SEARCHES, "demo-learn")
ABLATION = ("one-model", "gen-only", "paper")
# What each part of the method adds: a row, and the row without that part.
PARTS = {"CSN-Gen": ("gen-only", "one-model"), "CSN-Assess": ("paper", "gen-only")}


@dataclass(frozen=True)
class Study:
    sets: Mapping[str, TaskSet]  # each is learned from, and tested with its own skills
    searchers: Sequence[ModelLike]  # the last one is also the synthesizer, and the lone model
    judges: Sequence[ModelLike]
    outsider: ModelLike  # it takes no part until the test
    rows: Sequence[str]

    @property
    def models(self):
        return [*reversed(self.searchers), self.outsider]


def joined(sets, suffix=""):
    splits = ([task for each in sets for task in getattr(each, name)] for name in ("train", "val", "test"))
    return TaskSet(*([replace(task, id=task.id + suffix) for task in split] for split in splits))


def smol_study():
    steps = {"logs": 2, "csv": 2, "config": 3, "files": 3, "git": 4, "text": 4}
    sets = [generate_tasks(f, steps=n, train=4, val=3, test=5, seed=7, max_turns=n) for f, n in steps.items()]
    tiny, small, large = map(smol, ("135M", "360M", "1.7B"))
    return Study(
        {"easy": joined(sets)}, [small, large], [large], tiny, [*ABLATION, "demo-search", "demo-learn"]
    )


def families_study():
    sets = {
        level: joined([generate_tasks(difficulty=level, train=4, val=3, test=3, seed=11)], f"-{level}")
        for level in ("medium", "hard")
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
    return Study(sets, searchers, searchers, outsider, [*ABLATION, "default-search"])


async def write_skills(study, out, row):
    """The versions of the row's skills for each set, and the rollouts that they took."""
    versions, spent = {}, 0
    for name, tasks in study.sets.items():
        skills, rollouts = await (learn if row == "demo-learn" else search)(study, out, row, tasks)
        with RunStore(out, write=True) as store:
            versions[name] = [store.add_skill(skill) for skill in skills]
        spent += rollouts
    return versions, spent


async def learn(study, out, _, tasks):
    roles = {"target": study.searchers[0], "judges": study.judges}
    result = await alearn(tasks, study.searchers, **roles, search=SEARCH, optimize=OPTIMIZE, out=out)
    return result.skills, result.usage["rollouts"]


async def search(study, out, row, tasks):
    """One tree for each family."""
    if row == "no-skill":
        return (), 0
    writer, settings = study.searchers[-1], SEARCHES[row]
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
        print(f"{row}: {dict(Counter(tree.status for tree in trees))}; winners {dict(winners)}", flush=True)
        paths = (path_skills(run.store, tree, [t.prompt for t in families[tree.family]]) for tree in trees)
        return merge_skills(skill for path in paths for skill in path), run.budget.rollouts


async def measure(study, out, number, versions):
    """One model's test rollouts for each row."""
    agents, rollouts = [ModelAgent(study.models[number])], {row: [] for row in versions}
    for name, tasks in study.sets.items():
        async with Run(out, concurrency=32) as run:
            run.begin("eval", {"rows": list(versions)}, agents, tasks.test)
            for row in versions:
                skills = list(map(run.store.skill, versions[row][name]))
                rollouts[row] += await run.rollouts(requests_for(tasks.test, agents, skills))
    return rollouts


def stage(work, make_study, *arguments):
    return asyncio.run(work(make_study(), *arguments))


def isolated(*arguments):
    """Weights stay loaded until their process ends."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(stage, *arguments).result()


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


def table(make_study, out, rows=(), run=isolated):
    """The lines of a Markdown table. Gains are in points, with 95% intervals over the tasks."""
    study = make_study()
    written = {
        row: run(write_skills, make_study, out, row)
        for row in dict.fromkeys(["no-skill", *(rows or study.rows)])
    }
    versions = {row: skills for row, (skills, _) in written.items()}
    models = [run(measure, make_study, out, number, versions) for number in range(len(study.models))]

    def gains(*rows):
        return [gain(some, *rows) for some in (models[:-1], models[-1:], models)]

    names = [model_name(model).rpartition("/")[2] for model in study.models]
    lines = [["Skills", *names, "Gain: searchers", "Gain: outsider", "Gain: all", "Rollouts to learn"]]
    lines.append(["---"] * len(lines[0]))
    for row, (_, spent) in written.items():
        cells = [success(rollouts[row]) for rollouts in models]
        lines.append([row, *cells, *([""] * 3 if row == "no-skill" else gains(row, "no-skill")), str(spent)])
    for part, pair in PARTS.items():
        if written.keys() >= set(pair):
            lines.append([f"{part}: {' less '.join(pair)}", *[""] * len(names), *gains(*pair), ""])
    return [f"| {' | '.join(line)} |" for line in lines]


if __name__ == "__main__":
    studies = {"smol": smol_study, "families": families_study}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--study", choices=studies, default="smol")
    parser.add_argument("--out", default="runs/csts-benchmark")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}: choose from {', '.join(ROWS)}")
    print("\n".join(table(studies[arguments.study], arguments.out, arguments.rows)))
