"""Held-out success of three SmolLM2 models with the skills of `search` and of `learn`, on easy tasks.

python -m benchmarks.csts.small_models [--out DIR]

The 135M model writes no skill. The rows share one run folder, and the same command resumes.
"""

import argparse
import asyncio
from pathlib import Path

from benchmarks.csts.real_models import SEARCHES, Study, gain, joined, search, success
from openclaw_skill.agents import ModelAgent
from openclaw_skill.graphs.csts import SearchSettings
from openclaw_skill.graphs.demo import OPTIMIZE, SEARCH, smol
from openclaw_skill.graphs.learn import alearn
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.rollouts import Run
from openclaw_skill.tasks.generated import generate_tasks

STEPS = {"logs": 2, "csv": 2, "config": 3, "files": 3, "git": 4, "text": 4}
TASKS = joined(
    [generate_tasks(name, steps=n, train=4, val=3, test=5, seed=7, max_turns=n) for name, n in STEPS.items()]
)
TINY, SMALL, LARGE = map(smol, ("135M", "360M", "1.7B"))
STUDY = Study({"easy": TASKS}, [SMALL, LARGE], [LARGE], TINY)
SETTINGS = {row: SEARCHES[row] for row in ("one-model", "gen-only", "paper")}
SETTINGS["default"] = SearchSettings.of("default", SEARCH)


async def learned(row, out):
    """The skills, and the rollouts that they took."""
    if row in SETTINGS:
        return await search(STUDY, out, row, TASKS, SETTINGS[row])
    if row == "no-skill":
        return (), 0
    result = await alearn(TASKS, STUDY.searchers, target=SMALL, search=SEARCH, optimize=OPTIMIZE, out=out)
    print(f"{row}: {[skill.name for skill in result.skills]}")
    return result.skills, result.usage["rollouts"] - 2 * len(TASKS.test)


async def main(out):
    agents, tested = list(map(ModelAgent, STUDY.models)), [{} for _ in STUDY.models]
    for row in ("no-skill", *SETTINGS, "learn"):
        skills, spent = await learned(row, out)
        async with Run(out, concurrency=32) as run:
            run.begin("eval", {"row": row}, agents, TASKS.test)
            for agent, rows in zip(agents, tested, strict=True):
                rows[row] = await run.rollouts(requests_for(TASKS.test, [agent], skills))
        cells = [success(rows[row]) for rows in tested]
        print(f"| {row} | {' | '.join(cells)} | {gain(tested, row, 'no-skill')} | {spent} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/small-models"))
    asyncio.run(main(parser.parse_args().out))
