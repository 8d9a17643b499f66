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
from benchmarks.skillopt.worlds import WORLDS, World

LATENCIES = ("heavy", "fixed")
COSTS = ("rollouts", "calls", "tokens", "tokens if long", "seconds")
LONG_REQUEST_TOKENS = 1000  # the simulated requests are one line, far shorter than real ones
GOAL = 0.83
METHODS = {
    "GEPA, default": lambda world, _: run_gepa(world),
    "official SkillOpt": run_official,
    "GEPA, tuned": lambda world, _: run_gepa(world, workers=24, **TUNED),
    "optimize": lambda world, _: asyncio.run(run_ours(world, max_rollouts=540)),
}


def measure(job):
    method, name, latency, seed, checkout = job
    world = WORLDS[name](seed, latency)
    result = METHODS[method](world, checkout)
    curve = [(rollouts, seconds, world.true_score(skill)) for rollouts, seconds, skill in result["curve"]]
    counts = {"calls": world.calls["optimizer"], "tokens": world.calls["tokens"]}
    counts["tokens if long"] = counts["tokens"] + LONG_REQUEST_TOKENS * world.calls["requests"]
    return (name, latency, method), {**result, **counts, "curve": curve}


def staggered(jobs):
    for job in jobs:
        yield job
        time.sleep(0.5)


def mean_curve(runs, axis):
    """The mean true score of the best skill so far, until the mean end of the runs."""
    end = fmean(run[("rollouts", "seconds")[axis]] for run in runs)
    xs = [end * n / 200 for n in range(201)]

    def best(run, x):
        return next((point[2] for point in reversed(run["curve"]) if point[axis] <= x), run["curve"][0][2])

    return xs, [fmean(best(run, x) for run in runs) for x in xs]


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = [
        ("fixed", 0, "rollouts"),
        ("fixed", 1, "seconds, fixed latency"),
        ("heavy", 1, "seconds, heavy tail"),
    ]
    for name, axes_row in zip(WORLDS, figure.subplots(len(WORLDS), 3, sharey="row"), strict=True):
        for axes, (latency, axis, label) in zip(axes_row, panels, strict=True):
            for method in reversed(METHODS):
                if runs := results.get((name, latency, method)):
                    axes.plot(
                        *mean_curve(runs, axis), label=method, linewidth=2.5 if method == "optimize" else 1.3
                    )
            axes.set(xlabel=label, ylabel="" if axis else f"true score ({name}, simulated)")
            axes.grid(alpha=0.25)
    figure.axes[0].legend(loc="lower right")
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

    print("world | latency | method | score (worst)", *COSTS, f"rollouts, seconds to {GOAL}", sep=" | ")
    for key, runs in sorted(results.items()):
        scores = [run["curve"][-1][2] for run in runs]
        costs = (f"{fmean(run[name] for run in runs):.1f}" for name in COSTS)
        curves = (zip(*mean_curve(runs, axis), strict=True) for axis in (0, 1))
        reached = ", ".join(next((f"{x:.1f}" for x, y in curve if y >= GOAL), "never") for curve in curves)
        print(*key, f"{fmean(scores):.3f} ({min(scores):.2f})", *costs, reached, sep=" | ")
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
