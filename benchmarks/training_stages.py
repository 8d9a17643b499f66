"""The paper's Table 3 with SmolLM2-135M: held-out success after each stage, without and with skills.

    python benchmarks/training_stages.py [--out DIR] [--curve FILE.png]

SmolLM2-360M and -1.7B search. Learning rates are chosen on the val split. The same command resumes.
"""

import argparse
import math
from pathlib import Path
from statistics import NormalDist, fmean

from openclaw_skill.graphs.csts import search
from openclaw_skill.graphs.evaluation import evaluate
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.rollouts.statistics import gain_interval
from openclaw_skill.tasks.generated import generate_tasks
from openclaw_skill.training import load_examples, train_csrl, train_sft

BASE, SMALL, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
TASKS = generate_tasks(("logs", "git", "text", "config"), train=10, val=6, test=12, seed=1, max_turns=2)
SEARCH = {"synthesize": "none", "siblings": 1, "backtracks": 0}
REPLY_TOKENS = 64
SFT = {"epochs": 2, "batch_size": 4, "without_skills": 0.5, "gradient_checkpointing": False}
CSRL = {"max_steps": 20, "batch_size": 6, "max_reply_tokens": REPLY_TOKENS, "gradient_checkpointing": False}
UNTESTED = {"validate_every": 0, "final_test": False}  # this script scores the models itself
SFT, CSRL = SFT | UNTESTED, CSRL | UNTESTED | {"refills": 0, "retire_after": 0, "baseline": "group"}
SFT_RATES, CSRL_RATES = (5e-5, 2e-4), (5e-6, 2e-5)


def chat(model):
    return ChatLocal(model=str(model), max_tokens=REPLY_TOKENS)


def searched(out, assess):
    """Training reads a folder's latest search, so this is called again before each use. That is free."""
    settings = SEARCH | {"assess": assess}
    models = [chat(SMALL), chat(LARGE)]
    result = search(TASKS, models, judges=models[:1], settings=settings, concurrency=32, out=out / "search")
    print(f"search, assess={assess}: {len(load_examples(result.out))} examples", flush=True)
    return result.skills


def scores(model, tasks, skills, out):
    """By task, without and then with the skills."""
    results = (
        evaluate(tasks, chat(model), skills=s, concurrency=32, out=out / "eval") for s in (None, skills)
    )
    return [{task.id: task.score for task in result.tasks} for result in results]


def best(train, rates, skills, out):
    results = {rate: train(rate) for rate in rates}
    val = {}
    for rate, result in results.items():
        val[rate] = [fmean(side.values()) for side in scores(result.folder, TASKS.val, skills, out)]
        print(f"{result}; val {val[rate][0]:.0%} without skills, {val[rate][1]:.0%} with", flush=True)
    return results[max(rates, key=lambda rate: sum(val[rate]))], results


def wilson(values):
    z, share, count = NormalDist().inv_cdf(0.975), fmean(values), len(values)
    centre, margin = (
        share + z**2 / (2 * count),
        z * math.sqrt((share * (1 - share) + z**2 / (4 * count)) / count),
    )
    low, high = ((centre + sign * margin) / (1 + z**2 / count) for sign in (-1, 1))
    return f"{share:.1%} ({max(low, 0):.0%} to {high:.0%})"


def gain(before, after):
    gains = [after[task] - before[task] for task in before if task in after]
    low, high = (100 * end for end in gain_interval(gains))
    return f"{100 * sum(gains) / len(gains):+.1f} ({low:+.0f} to {high:+.0f})"


def draw(results, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "CSRL update", "ylabel": "reward", "ylim": (0, 1)})
    for rate, result in results.items():
        steps, rewards = zip(*((step["step"], step["reward"]) for step in result.history), strict=True)
        axes.plot(steps, rewards, marker=".", label=f"learning rate {rate:g}")
    axes.legend(frameon=False)
    figure.savefig(file, dpi=110)


def main(out, curve):
    def sft(name):
        return lambda rate: train_sft(
            out / "search", BASE, out=out / f"{name}-{rate}", learning_rate=rate, **SFT
        )

    def csrl(rate):
        return train_csrl(
            out / "search", assessed.folder, out=out / f"csrl-{rate}", learning_rate=rate, **CSRL
        )

    skills = searched(out, assess=True)
    assessed, _ = best(sft("assessed"), SFT_RATES, skills, out)
    reinforced, curves = best(csrl, CSRL_RATES, skills, out)
    unassessed_skills = searched(out, assess=False)
    generated = sft("generated")(assessed.settings["learning_rate"])

    rows = {
        "Base": scores(BASE, TASKS.test, skills, out),
        "SFT on CSN-Gen data": scores(generated.folder, TASKS.test, unassessed_skills, out),
        "SFT on assessed data": scores(assessed.folder, TASKS.test, skills, out),
        "SFT + CSRL": scores(reinforced.folder, TASKS.test, skills, out),
    }
    print("| Model | Without skills | Gain | With skills | Gain |\n|---|---|---|---|---|")
    for name, row in rows.items():
        cells = [
            (wilson(ours.values()), gain(base, ours)) for base, ours in zip(rows["Base"], row, strict=True)
        ]
        print("|", " | ".join([name, *cells[0], *cells[1]]), "|")
    print("CSRL over SFT:", *map(gain, rows["SFT on assessed data"], rows["SFT + CSRL"]))
    if curve:
        draw(curves, curve)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/training-stages"))
    parser.add_argument("--curve", type=Path, help="where to draw the reward curves")
    main(**vars(parser.parse_args()))
