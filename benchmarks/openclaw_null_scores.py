"""Checks every automated grader against the scores that upstream's code gives an agent that only says DONE.

python benchmarks/openclaw_null_scores.py SCORES.json pinchbench-23=CHECKOUT qwenclawbench=CHECKOUT ...

SCORES.json is {suite: {task id: {file, score, breakdown, error?}}}; the score is null without a grader.
"""

import json
import math
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from openclaw_skill.agents import Agent, Episode
from openclaw_skill.graphs.evaluation import TaskResult, evaluate
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.suites import load_suite, suite_table
from openclaw_skill.tasks.suites.document import parse_document


class SaysDone(Agent):
    name = identity = "says DONE"

    async def run(self, episode: Episode) -> None:
        episode.messages += [HumanMessage(episode.task.prompt), AIMessage("DONE")]


def agrees(result: TaskResult, expected: dict[str, Any]) -> bool:
    if "error" in expected:  # upstream turns a crash into 0; here it is unscored, with the same exception
        return result.score is None and expected["error"].partition("(")[0] in (result.error or "")
    if expected["score"] is None or result.score is None:
        return expected["score"] is result.score
    criteria = expected["breakdown"]
    return (
        math.isclose(result.score, expected["score"], abs_tol=1e-6)
        and result.details.keys() == criteria.keys()
        and all(math.isclose(result.details[name], criteria[name], abs_tol=1e-6) for name in criteria)
    )


def as_the_reference_ran_it(task: Task, checkout: str, file: str) -> Task:
    """Run whatever it lacks, and with the `Prompt` section even where sessions take its place."""
    text = next(Path(checkout).rglob(file)).read_text(encoding="utf-8")
    return replace(task, unrunnable="", setup="", prompt=parse_document(text).prompt)


def check(suite: str, checkout: str, expected: dict[str, Any]) -> bool:
    tasks = list(load_suite(checkout, judge=False) or ())
    graded = [
        as_the_reference_ran_it(task, checkout, expected[task.id]["file"])
        for task in tasks
        if task.verifier.grader
    ]
    with tempfile.TemporaryDirectory() as out:  # one store, so only the tasks that changed run twice
        published = evaluate(tasks, agent=SaysDone(), out=out, concurrency=2)
        forced = evaluate(graded, agent=SaysDone(), out=out, concurrency=2)
    results = {result.id: result for result in (*published.tasks, *forced.tasks)}
    wrong = [name for name in expected if name not in results or not agrees(results[name], expected[name])]
    print(f"\n{suite}\n{suite_table(published.tasks)}")
    print(f"{len(expected) - len(wrong)} of {len(expected)} tasks agree; {len(graded)} have a grader")
    for name in wrong:
        print(f"DIFFERS {name}: {results.get(name)} != {expected[name]}")
    return not wrong


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    scores = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    suites = dict(argument.split("=", 1) for argument in sys.argv[2:])
    passed = [check(suite, checkout, scores[suite]) for suite, checkout in suites.items()]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
