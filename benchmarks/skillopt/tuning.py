"""Settings of ours and of GEPA on the development worlds, and what each departure is worth. Simulated.

python -m benchmarks.skillopt.tuning ours | gepa [ROW ...]
"""

import itertools
import sys
from statistics import fmean

from benchmarks.skillopt.clock import simulate
from benchmarks.skillopt.gepa_peer import run_gepa
from benchmarks.skillopt.ours import run_ours
from benchmarks.skillopt.worlds import DEVELOPMENT

SEEDS = range(100, 108)
OURS = {
    "default": {},
    "batch-40": {"settings": {"batch_size": 40}},
    "minibatch-8": {"settings": {"minibatch_size": 8}},
    "one-round": {"settings": {"rounds": 1}},
    "no-net-effect": {"settings": {"net_effect": False}},
    "no-screen": {"settings": {"screen": False}},
    "paper": {"preset": "paper"},
}
GEPA = {
    f"{minibatch}-{parent}-{at_once}": {
        "minibatch": minibatch,
        "parent": parent,
        "at_once": at_once,
        "cache": True,
    }
    for minibatch, parent, at_once in itertools.product(
        (1, 3, 5, 8, 12, 16, 24, 32, 48, 64, 96), ("pareto", "current_best"), (1, 2, 3)
    )
}


def main(method, *names):
    """Each is tuned at the budget that it is compared at."""
    rows = {"ours": OURS, "gepa": GEPA}[method]
    print("row", *DEVELOPMENT, "mean", "rollouts", "thousand tokens if long", "seconds", sep=" | ")
    for name in names or rows:
        scores, ends = [], []
        for make_world in DEVELOPMENT.values():
            worlds = list(map(make_world, SEEDS))
            for world in worlds:
                run = (
                    simulate(run_ours(world, 450, **rows[name]))
                    if rows is OURS
                    else run_gepa(world, 800, **rows[name])
                )
                ends.append(run["curve"][-1])
            scores.append(
                fmean(w.true_score(end.skill) for w, end in zip(worlds, ends[-len(worlds) :], strict=True))
            )
        costs = zip(*((end.rollouts, end.tokens_if_long / 1000, end.seconds) for end in ends), strict=True)
        cells = [*(f"{score:.3f}" for score in (*scores, fmean(scores))), *(f"{fmean(c):.0f}" for c in costs)]
        print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
