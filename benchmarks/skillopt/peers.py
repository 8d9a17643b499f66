"""Against GEPA on the held-out world, and how often noise is called a gain. Simulated.

python -m benchmarks.skillopt.peers [--seeds 20] [--jobs 2] [--noise]
"""

import argparse
import multiprocessing
from collections import Counter
from functools import partial
from statistics import fmean, stdev

from scipy.special import stdtrit

from benchmarks.skillopt.clock import simulate
from benchmarks.skillopt.gepa_peer import run_gepa
from benchmarks.skillopt.ours import run_ours
from benchmarks.skillopt.tuning import GEPA
from benchmarks.skillopt.worlds import HeldOutWorld, NullWorld, Point, SmallNullWorld

TUNED = GEPA["48-current_best-3"]  # the best on the development worlds
BEST_PEER = "GEPA tuned, 800"
METHODS = {
    BEST_PEER: lambda world: run_gepa(world, 800, **TUNED),
    "GEPA runner-up, 800": lambda world: run_gepa(world, 800, **GEPA["32-current_best-3"]),
    "GEPA tuned, 1600": lambda world: run_gepa(world, 1600, **TUNED),
    "GEPA tuned, 400": lambda world: run_gepa(world, 400, **TUNED),
    "GEPA default, 800": lambda world: run_gepa(world, 800),
    "optimize, 300": lambda world: simulate(run_ours(world, 300)),
    "optimize, 450": lambda world: simulate(run_ours(world, 450)),
    "optimize, 800": lambda world: simulate(run_ours(world, 800)),
    "paper, 450": lambda world: simulate(run_ours(world, 450, preset="paper")),
}


def with_interval(values):
    margin = stdtrit(len(values) - 1, 0.975) * stdev(values) / len(values) ** 0.5
    return f"{fmean(values):.3f} ± {margin:.3f}"


def learn(name, seed):
    end = METHODS[name](world := HeldOutWorld(seed))["curve"][-1]
    return world.true_score(end.skill), end


def compare(pool, seeds):
    print("method", "true score", f"less {BEST_PEER}", *Point._fields[1:], sep=" | ")
    scores = {}
    for name in METHODS:
        scores[name], ends = zip(*pool.map(partial(learn, name), seeds, 1), strict=True)
        leads = [own - peer for own, peer in zip(scores[name], scores[BEST_PEER], strict=True)]
        costs = (f"{fmean(getattr(end, cost) for end in ends):.1f}" for cost in Point._fields[1:])
        print(name, with_interval(scores[name]), with_interval(leads), *costs, sep=" | ", flush=True)


def learn_nothing(make_world, seed):
    run = simulate(run_ours(make_world(seed), 200, test=30))
    return bool(run["curve"][-1].skill), run["verdict"]


def count_false_gains(pool, seeds):
    for make_world in (NullWorld, SmallNullWorld):
        kept, verdicts = zip(*pool.map(partial(learn_nothing, make_world), seeds, 1), strict=True)
        print(
            make_world.__name__, f"kept an edit: {sum(kept)}", dict(Counter(verdicts)), sep=" | ", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--noise", action="store_true")
    arguments = parser.parse_args()
    with multiprocessing.get_context("fork").Pool(arguments.jobs) as pool:
        (count_false_gains if arguments.noise else compare)(pool, range(arguments.seeds))
