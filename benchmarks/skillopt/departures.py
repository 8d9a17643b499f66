"""What each departure from the paper is worth, and how often noise is called a gain. Simulated, untimed.

python -m benchmarks.skillopt.departures ablate | noise
"""

import asyncio
import sys
from collections import Counter
from statistics import fmean

from benchmarks.skillopt.gepa_peer import TUNED, run_gepa
from benchmarks.skillopt.ours import run_ours
from benchmarks.skillopt.worlds import LINE, WORLDS, NullWorld

SEEDS = 10
ROWS = {
    "default": {},
    "no screen": {"settings": {"screen": False}},
    "one round": {"settings": {"rounds": 1}},
    "minibatches of 8": {"settings": {"minibatch_size": 8}},
    "the paper's two styles": {"settings": {"styles": ("failures", "successes")}},
    "edit budget 4 to 2": {"settings": {"edit_budget": 4, "min_edit_budget": 2}},
    "no early gate": {"settings": {"early_gate": False}},
    "no reuse": {"settings": {"reuse_rollouts": False}},
    "paper": {"preset": "paper"},
    "default, 960 rollouts": {"max_rollouts": 960},
    "default, no limit": {"max_rollouts": None},
    "no early gate, no limit": {"max_rollouts": None, "settings": {"early_gate": False}},
    "no pruning, no limit": {"max_rollouts": None, "settings": {"prune": False}},
    "no patience, no limit": {"max_rollouts": None, "settings": {"patience": None}},
    "paper, no limit": {"max_rollouts": None, "preset": "paper"},
}


GEPA_ROWS = {"GEPA default, 380 rollouts": {}, "GEPA tuned, 380 rollouts": TUNED}


async def measure(name, world):
    if name in GEPA_ROWS:
        result = run_gepa(world, max_rollouts=380, **GEPA_ROWS[name])
    else:
        result = await run_ours(world, **{"max_rollouts": 540, **ROWS[name]})
    end = result["curve"][-1]
    return world.true_score(end.skill), end.rollouts, end.calls, len(LINE.findall(end.skill))


async def ablate():
    print("row", *(f"{name}: true score, rollouts, optimizer calls, lines" for name in WORLDS), sep=" | ")
    for name in (*ROWS, *GEPA_ROWS):
        cells = []
        for make_world in WORLDS.values():
            runs = [await measure(name, make_world(seed)) for seed in range(SEEDS)]
            cells.append("{:.3f} | {:.0f} | {:.0f} | {:.1f}".format(*map(fmean, zip(*runs, strict=True))))
        print(name, *cells, sep=" | ", flush=True)


async def noise():
    results = [await run_ours(NullWorld(seed), max_rollouts=540) for seed in range(100)]
    print("verdicts:", dict(Counter(result["verdict"] for result in results)))
    print("runs whose gate accepted an edit:", sum(bool(result["curve"][-1].skill) for result in results))


if __name__ == "__main__":
    asyncio.run({"ablate": ablate, "noise": noise}[sys.argv[1]]())
