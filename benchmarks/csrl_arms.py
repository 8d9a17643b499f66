"""Does CSRL's baseline across skills beat SFT, and plain GRPO? SmolLM2-135M on the tasks of code_tasks.py.

    python benchmarks/csrl_arms.py [--out DIR] [--arm NAME ...]

Every arm starts from one SFT model and gets the same number of rollouts. Its rate is chosen on the val split
with seed 0, by the mean score under the three skills and none. The same command resumes.
"""

import argparse
import json
import math
import shutil
import time
from pathlib import Path
from statistics import fmean, stdev

from code_tasks import CONDITIONS, demonstrations, skills, tasks
from scipy.special import stdtrit
from transformers import AutoModelForCausalLM, AutoTokenizer

from openclaw_skill import evaluate, train_csrl, train_sft
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.rollouts.statistics import gain_interval

BASE, TASKS = "HuggingFaceTB/SmolLM2-135M-Instruct", tasks()
REPLY_TOKENS, STEPS, SUBTASKS, GROUP, SEEDS = 4, 12, 4, 12, 5
SFT_RATES, RATES = (1e-4, 2e-4, 4e-4), (3e-4, 9e-4, 2.7e-3)
QUICK = {"gradient_checkpointing": False, "final_test": False, "trainer_args": {"save_strategy": "no"}}
RIVALS = {
    "lora_rank": 8,
    "skills": [*map(skills, CONDITIONS[:3])],
    "rollouts_per_skill": GROUP // 3,
    "preset": "paper",
}
ARMS = {
    "one-skill": {**RIVALS, "skills": [skills("good")], "rollouts_per_skill": GROUP},
    "per-skill": {**RIVALS, "baseline": "skill"},
    "csrl": RIVALS,
}


def remembered(path, work):
    if not path.exists():
        result = work()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def served(folder):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    return ChatLocal.from_model(model, tokenizer, max_tokens=REPLY_TOKENS)


def scores(out, name, split, train):
    """Greedy, by condition and then by task."""

    def work():
        chat, found = served(train(out / name)), {}
        for condition in CONDITIONS:
            result = evaluate(
                getattr(TASKS, split),
                chat,
                skills=skills(condition),
                concurrency=32,
                out=out / f"eval-{name}",
            )
            found[condition] = [task.score for task in result.tasks]
        shutil.rmtree(out / f"eval-{name}")
        return found

    found = remembered(out / "scores" / f"{name}-{split}.json", work)
    shown = ", ".join(f"{condition} {fmean(values):.0%}" for condition, values in found.items())
    print(f"{name}, {split}: {shown} ({time.process_time() / 60:.1f} CPU minutes so far)", flush=True)
    return found | {"mean": [*map(fmean, zip(*found.values(), strict=True))]}


def tuned(rates, val_scores):
    return max(rates, key=lambda rate: fmean(val_scores(rate)["mean"]))


def fine_tuned(out):
    """The start of every arm, and its test scores."""

    def train(rate):
        rows = demonstrations(TASKS.train)
        return lambda to: (
            train_sft(rows, BASE, out=to, learning_rate=rate, epochs=1, batch_size=8, **QUICK).folder
        )

    rate = tuned(SFT_RATES, lambda rate: scores(out, f"sft-{rate:g}", "val", train(rate)))
    return out / f"sft-{rate:g}", scores(out, f"sft-{rate:g}", "test", train(rate))


def train_arm(start, folder, arm, rate, seed):
    settings = {"batch_size": SUBTASKS, "max_reply_tokens": REPLY_TOKENS, **QUICK, **ARMS[arm]}
    budget = STEPS * SUBTASKS * GROUP
    return train_csrl(
        TASKS, start, out=folder, max_rollouts=budget, learning_rate=rate, seed=seed, **settings
    )


def arm_scores(out, start, arm, rate, seed, split):
    return scores(
        out, f"{arm}-{rate:g}-{seed}", split, lambda to: train_arm(start, to, arm, rate, seed).folder
    )


def tuned_rate(out, start, arm):
    return tuned(RATES, lambda rate: arm_scores(out, start, arm, rate, 0, "val"))


def reinforced(out, start, arm):
    """The rate, and the test scores of each seed."""
    rate = tuned_rate(out, start, arm)
    return rate, [arm_scores(out, start, arm, rate, seed, "test") for seed in range(SEEDS)]


def gain(before, after, condition):
    """In points, with the wider of two 95% intervals on each side: over tasks, and over seeds."""
    gains = [
        [new - old for old, new in zip(one[condition], other[condition], strict=True)]
        for one, other in zip(before, after, strict=True)
    ]
    by_seed, (low, high) = [*map(fmean, gains)], gain_interval([*map(fmean, zip(*gains, strict=True))])
    mean, margin = fmean(by_seed), stdtrit(SEEDS - 1, 0.975) * stdev(by_seed) / math.sqrt(SEEDS)
    return (
        f"{100 * mean:+.1f} ({100 * min(low, mean - margin):+.0f} to {100 * max(high, mean + margin):+.0f})"
    )


def main(out, arm):
    start, sft = fine_tuned(out)
    results = {"sft": (float(start.name.removeprefix("sft-")), [sft] * SEEDS)}
    results |= {name: reinforced(out, start, name) for name in arm or ARMS}
    columns = [*CONDITIONS, "mean"]
    print("| Arm | Rate |", " | ".join(columns), "| Mean over SFT |")
    for name, (rate, seeds) in results.items():
        cells = [f"{fmean(fmean(seed[column]) for seed in seeds):.1%}" for column in columns]
        print(f"| {name} | {rate:g} |", " | ".join([*cells, gain(results["sft"][1], seeds, "mean")]), "|")
    for name, (_, seeds) in results.items():
        if "csrl" in results and name != "csrl":
            print(
                f"csrl over {name}:", *(f"{one} {gain(seeds, results['csrl'][1], one)};" for one in columns)
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/csrl-arms"))
    parser.add_argument("--arm", choices=ARMS, action="append")
    main(**vars(parser.parse_args()))
