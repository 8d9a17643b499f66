"""Held-out success of three SmolLM2 models with the skills of each method. The 135M model writes none.

python benchmarks/csts/real_models.py [ROW ...] [--out DIR]

The rows share one run folder, so work that two of them need is done once.
"""

import argparse
import asyncio
from collections import Counter
from statistics import fmean

from openclaw_skill.agents import ModelAgent
from openclaw_skill.graphs.csts import SearchSettings, csts_graph, load_trees
from openclaw_skill.graphs.csts.export import path_skills
from openclaw_skill.graphs.demo import OPTIMIZE, SEARCH, smol
from openclaw_skill.graphs.learn import alearn
from openclaw_skill.graphs.running import drive
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.rollouts import Run
from openclaw_skill.rollouts.statistics import compare
from openclaw_skill.skills import merge_skills
from openclaw_skill.tasks import TaskSet
from openclaw_skill.tasks.generated import generate_tasks

STEPS = {"logs": 2, "csv": 2, "config": 3, "files": 3, "git": 4, "text": 4}
SETS = [
    generate_tasks(name, steps=n, train=4, val=3, test=5, seed=7, max_turns=n) for name, n in STEPS.items()
]
TASKS = TaskSet(*([t for each in SETS for t in getattr(each, split)] for split in ("train", "val", "test")))
TINY, SMALL, LARGE = map(smol, ("135M", "360M", "1.7B"))
SEARCHES = {
    "one-model": ([LARGE], SearchSettings.of("paper", {"assess": False, "self_samples": 1})),
    "gen-only": ([SMALL, LARGE], SearchSettings.of("paper", {"assess": False})),
    "paper": ([SMALL, LARGE], SearchSettings.of("paper")),
    "default-search": ([SMALL, LARGE], SearchSettings.of("default", SEARCH)),
}
ROWS = ["no-skill", *SEARCHES, "default-learn"]


async def skills_of(row, out):
    if row == "no-skill":
        return ()
    if row == "default-learn":
        result = await alearn(
            TASKS, [SMALL, LARGE], target=SMALL, judges=[LARGE], search=SEARCH, optimize=OPTIMIZE, out=out
        )
        print(f"{row}: {result.usage['rollouts']} rollouts; {[skill.name for skill in result.skills]}")
        return result.skills
    models, settings = SEARCHES[row]
    agents, firsts = [ModelAgent(model) for model in models], [each.train[0] for each in SETS]
    async with Run(out) as run:
        run.begin("search", {"row": row}, agents, TASKS.train)
        graph = csts_graph(run, firsts, agents, LARGE, [LARGE], settings=settings, siblings=TASKS.train)
        await drive(run, graph, {})
        trees = load_trees(run.store)
        winners = Counter(tree.node(link.node).origin for tree in trees for link in tree.path)
        print(f"{row}: {run.budget.rollouts} rollouts; {Counter(tree.status for tree in trees)}; {winners}")
        return merge_skills(
            skill
            for tree in trees
            for skill in path_skills(
                run.store, tree, [t.prompt for t in TASKS.train if t.family == tree.family]
            )
        )


async def main(rows, out):
    agents = [ModelAgent(model) for model in (LARGE, SMALL, TINY)]
    for row in rows:
        skills = await skills_of(row, out)
        async with Run(out, concurrency=32) as run:
            run.begin("eval", {"row": row}, agents, TASKS.test)
            before, after = [await run.rollouts(requests_for(TASKS.test, agents, s)) for s in ((), skills)]
        cells = [f"{fmean(r.score for r in after if r.agent == agent.name):.0%}" for agent in agents]
        gain = compare(list(zip(before, after, strict=True)))
        low, high = (100 * end for end in gain.interval)
        change = f"{100 * (gain.score - gain.baseline):+.1f} ({low:+.0f} to {high:+.0f})"
        print(f"| {row} | {' | '.join(cells)} | {gain.score:.1%} | {change} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=ROWS)
    parser.add_argument("--out", default="runs/csts-benchmark")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.rows, arguments.out))
