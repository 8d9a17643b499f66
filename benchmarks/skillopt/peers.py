"""True score, rollouts, tokens and wall time against GEPA and the official SkillOpt, in simulated worlds.

python -m benchmarks.skillopt.peers [--official CHECKOUT] [--seeds 10] [--plot FILE]

Each run has its own process. They mostly sleep, so many go at once, started half a second apart.
"""

import argparse
import asyncio
import gc
import itertools
import multiprocessing
import time
from collections import defaultdict
from statistics import fmean

from benchmarks.skillopt.gepa_peer import TUNED, run_gepa
from benchmarks.skillopt.official_peer import load_official, run_official
from benchmarks.skillopt.ours import run_ours
from benchmarks.skillopt.worlds import WORLDS, Point, World

LATENCIES = ("heavy", "fixed")
COSTS = Point._fields[1:]
GOAL = 0.83
METHODS = {
    "GEPA, default": lambda world, _: run_gepa(world),
    "official SkillOpt": run_official,
    "GEPA, tuned": lambda world, _: run_gepa(world, workers=24, **TUNED),
    "optimize, 400": lambda world, _: asyncio.run(run_ours(world, max_rollouts=400)),
    "optimize, 540": lambda world, _: asyncio.run(run_ours(world, max_rollouts=540)),
    "optimize, 540, minibatches of 1": lambda world, _: asyncio.run(
        run_ours(world, max_rollouts=540, settings={"minibatch_size": 1})
    ),
}


def measure(job):
    method, name, latency, seed, checkout = job
    world = WORLDS[name](seed, latency)
    curve = METHODS[method](world, checkout)["curve"]
    return (name, latency, method), [(point, world.true_score(point.skill)) for point in curve]


def staggered(jobs):
    for job in jobs:
        yield job
        time.sleep(0.5)


def mean_cost(runs, cost):
    return fmean(getattr(run[-1][0], cost) for run in runs)


def mean_curve(runs, cost):
    """The mean true score of the best skill so far, until the mean end of the runs."""
    xs = [mean_cost(runs, cost) * n / 200 for n in range(201)]

    def best(run, x):
        return next((score for point, score in reversed(run) if getattr(point, cost) <= x), run[0][1])

    return xs, [fmean(best(run, x) for run in runs) for x in xs]


def cost_to_goal(runs, cost):
    curve = zip(*mean_curve(runs, cost), strict=True)
    return next((f"{x:.1f}" for x, score in curve if score >= GOAL), "never")


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = [
        ("fixed", "rollouts", "rollouts"),
        ("fixed", "seconds", "seconds, fixed latency"),
        ("heavy", "seconds", "seconds, heavy tail"),
    ]
    for name, axes_row in zip(WORLDS, figure.subplots(len(WORLDS), 3, sharey="row"), strict=True):
        for axes, (latency, cost, label) in zip(axes_row, panels, strict=True):
            for method in reversed(METHODS):
                if runs := results.get((name, latency, method)):
                    axes.plot(
                        *mean_curve(runs, cost), label=method, linewidth=2.5 if "optimize" in method else 1.3
                    )
            axes.set(xlabel=label, ylabel="" if cost == "seconds" else f"true score ({name}, simulated)")
            axes.grid(alpha=0.25)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--official", help="a checkout of github.com/microsoft/SkillOpt")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    methods = [method for method in METHODS if arguments.official or "official" not in method]
    if arguments.official:
        load_official(arguments.official)
    asyncio.run(run_ours(World(0), max_rollouts=260))  # so that no timed run pays for imports
    gc.freeze()
    jobs = itertools.product(methods, WORLDS, LATENCIES, range(arguments.seeds), [arguments.official])
    results = defaultdict(list)
    with multiprocessing.get_context("fork").Pool(64, maxtasksperchild=1) as pool:
        for key, result in pool.imap_unordered(measure, staggered(jobs)):
            results[key].append(result)

    print("world | latency | method | score (worst)", *(f"{c} (to {GOAL})" for c in COSTS), sep=" | ")
    for key, runs in sorted(results.items()):
        scores = [run[-1][1] for run in runs]
        costs = (f"{mean_cost(runs, cost):.1f} ({cost_to_goal(runs, cost)})" for cost in COSTS)
        print(*key, f"{fmean(scores):.3f} ({min(scores):.2f})", *costs, sep=" | ")
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
