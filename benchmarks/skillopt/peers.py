"""Against GEPA on the held-out world, and how often noise is called a gain. Simulated, with a simulated clock.

python -m benchmarks.skillopt.peers [--seeds 20] [--noise]
"""

import argparse
from collections import Counter
from statistics import fmean, stdev

from scipy.special import stdtrit

from benchmarks.skillopt.clock import simulate
from benchmarks.skillopt.gepa_peer import run_gepa
from benchmarks.skillopt.ours import run_ours
from benchmarks.skillopt.tuning import GEPA
from benchmarks.skillopt.worlds import HeldOutWorld, NullWorld, Point, SmallNullWorld

TUNED = GEPA["1-current_best-1"]  # the best on the development worlds
BEST_PEER = "GEPA tuned, 800"
METHODS = {
    BEST_PEER: lambda world: run_gepa(world, 800, **TUNED),
    "GEPA tuned, 400": lambda world: run_gepa(world, 400, **TUNED),
    "GEPA default, 800": lambda world: run_gepa(world, 800),
    "GEPA default, 400": lambda world: run_gepa(world, 400),
    "optimize, 400": lambda world: simulate(run_ours(world, 400)),
    "optimize, 800": lambda world: simulate(run_ours(world, 800)),
    "paper, 400": lambda world: simulate(run_ours(world, 400, preset="paper")),
}


def with_interval(values):
    margin = stdtrit(len(values) - 1, 0.975) * stdev(values) / len(values) ** 0.5
    return f"{fmean(values):.3f} ± {margin:.3f}"


def compare(seeds):
    print("method", "true score", f"less {BEST_PEER}", *Point._fields[1:], sep=" | ")
    scores = {}
    for name, method in METHODS.items():
        worlds = list(map(HeldOutWorld, seeds))
        ends = [method(world)["curve"][-1] for world in worlds]
        scores[name] = [world.true_score(end.skill) for world, end in zip(worlds, ends, strict=True)]
        leads = [own - peer for own, peer in zip(scores[name], scores[BEST_PEER], strict=True)]
        costs = (f"{fmean(getattr(end, cost) for end in ends):.1f}" for cost in Point._fields[1:])
        print(name, with_interval(scores[name]), with_interval(leads), *costs, sep=" | ", flush=True)


def count_false_gains(seeds):
    for make_world, second_look in ((NullWorld, True), (SmallNullWorld, True), (SmallNullWorld, False)):
        settings = {"second_look": second_look}
        runs = [simulate(run_ours(make_world(seed), 200, test=30, settings=settings)) for seed in seeds]
        kept = len([run for run in runs if run["curve"][-1].skill])
        verdicts = dict(Counter(run["verdict"] for run in runs))
        print(make_world.__name__, settings, f"kept an edit: {kept}", verdicts, sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--noise", action="store_true")
    arguments = parser.parse_args()
    (count_false_gains if arguments.noise else compare)(range(arguments.seeds))
