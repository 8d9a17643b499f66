"""A small real model on PinchBench's automated tasks, with caps that fit a CPU.

python benchmarks/openclaw_small_model.py CHECKOUT --out runs/pinchbench
"""

import argparse
import json
from dataclasses import replace

from openclaw_skill.graphs.evaluation import evaluate
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.tasks.suites import load_suite, suite_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--tools", nargs="+", default=["exec"])
    parser.add_argument("--turns", type=int, default=4)
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--out", default="runs/pinchbench")
    options = parser.parse_args()

    # The tasks' time limits are lifted: they would measure the CPU, not the model.
    tasks = [
        replace(task, tools=options.tools, max_turns=options.turns, timeout=None)
        for task in load_suite(options.checkout, judge=False) or ()
        if task.metadata["grading_type"] == "automated"
    ]
    result = evaluate(tasks, ChatLocal(model=options.model, max_tokens=options.max_tokens), out=options.out)
    for task in result.tasks:
        print(task.id, task.score, json.dumps(task.details))
    print(suite_table(result.tasks), result, sep="\n")


if __name__ == "__main__":
    main()
