"""CPU time and peak memory of each feature at a usual size and at ten times it. The models are simulated.

python -m benchmarks.interfaces [FEATURE ...] [--way Python|CLI|Graph] [--times N ...]
"""

import argparse
import importlib
import json
import multiprocessing
import os
import random
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypedDict

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

import openclaw_skill as skill
from openclaw_skill.agents import Agent
from openclaw_skill.cli import main
from openclaw_skill.review.export import export_skills
from tests.support.learnable import reply
from tests.support.server import ModelServer, request_text

# Imported before the clock starts. The page on scale has the cost of starting.
PRELOADED = (
    "langchain_openai",
    "openai.resources.chat",
    "openai.resources.models",
    "openclaw_skill._public",
    "openclaw_skill.cli.app",
)
RULE = "Reply with just the word."
ACTIONS = "book cancel price insure repair rent sell clean paint ship"
THINGS = "piano bicycle boat camera tent oven truck guitar roof laptop sofa drone kayak watch fence printer \
telescope carpet tractor violin"
TOPICS = [f"{action} a {thing}" for thing in THINGS.split() for action in ACTIONS.split()]
KINDS = "red tiny wooden electric vintage rusty heavy folding borrowed golden"
TASKS, SKILLS, OLD, DONE, OUT = "tasks.jsonl", "skills", "old", "done", "out"
FORK = multiprocessing.get_context("fork")


def script(request):
    """Turns as many pages as it is asked to. Then it is wordy, unless a skill says otherwise."""
    text, messages = request_text(request), request["messages"]
    asked = next(str(message["content"]) for message in messages if message["role"] == "user")
    if not asked.startswith("Please ") or "\n" in asked:
        return reply(text)
    turn = sum(message["role"] == "assistant" for message in messages) + 1
    if asked.startswith("Please read") and turn < int(asked.split()[2]):
        call = {"name": "page", "arguments": json.dumps({"number": turn})}
        return {"content": "", "tool_calls": [{"id": f"call-{turn}", "type": "function", "function": call}]}
    knows = RULE in text or f"We {asked.removeprefix('Please ').partition(',')[0]} in brief" in text
    return asked.split()[-1] if knows else f"Certainly, here it is: {asked.split()[-1]}"


class Forgetful(ModelServer):
    def answer(self, *arguments):
        self.requests.clear()
        return super().answer(*arguments)


SERVER = Forgetful(script, models=("a", "b"))
A, B = SERVER.spec("a"), SERVER.spec("b")


@tool
def page(number: int) -> str:
    """Read a page of the survey."""
    return f"Page {number}. " + "The survey counted birds along the river through the spring. " * 5


def write_tasks(count, topics=TOPICS[:1]):
    rng = random.Random(count)
    with Path(TASKS).open("w") as file:
        for number in range(count):
            word = "".join(rng.choices("bcdfghklmnprtaiou", k=9))
            question = f"Please {topics[number % len(topics)]}, and say {word}"
            print(json.dumps({"question": question, "answer": word}), file=file)


def write_folder(count, tasks_each=5):
    """One skill in ten is wrong. In the old folder, all are."""
    more = [topic.replace(" a ", f" a {kind} ") for kind in KINDS.split() for topic in TOPICS]
    topics = TOPICS[:: len(TOPICS) // count] if count <= len(TOPICS) else more[:count]
    write_tasks(count * tasks_each, topics)

    def manner(number, lacking):
        return "in brief" if number % lacking else "at length"

    for folder, lacking in ((SKILLS, 10), (OLD, 1)):
        skill.SkillSet(
            skill.Skill(topic.replace(" ", "-"), f"How to {topic}.", f"We {topic} {manner(n, lacking)}.")
            for n, topic in enumerate(topics)
        ).save(folder)


def write_requests(count):
    write_folder(count)
    rows = (
        f"{opening} {each.name.replace('-', ' ')},{each.name}\n"
        for each in skill.load_skills(SKILLS)
        for opening in ("Help me", "I must", "Can you", "Who would")
    )
    Path("requests.csv").write_text("request,should\n" + "".join(rows))


def write_library(count):
    """Learned paths of four skills, which are matched by their words."""
    rng = random.Random(count)
    words = ["".join(rng.choices("bcdfghklmnprtaiou", k=7)) for _ in range(30_000)]

    def text(length):
        return " ".join(rng.choices(words, k=length))

    requests, skills = [text(20) for _ in range(count // 4)], []
    for number, request in enumerate(requests):
        steps = [skill.Skill(f"skill-{number}-{step}", text(20), text(100)) for step in range(4)]
        skills += skill.link_path(steps, [request])
    skill.Library(SKILLS).add(skills)
    rows = (json.dumps({"question": f"Please {request} 7", "answer": "7"}) for request in requests[:20])
    Path(TASKS).write_text("\n".join(rows))


def write_turns(turns):
    Path("turns").write_text(str(turns))


def long_tasks(count):
    turns = int(Path("turns").read_text())
    return [
        skill.Task(f"Please read {turns} pages, and say bird{n}", f"bird{n}", max_turns=turns)
        for n in range(count)
    ]


def read_pages(agent):
    assert skill.evaluate(long_tasks(1), agent=agent, out=OUT).failures == {}


class Reader(Agent):
    """Leaves a long transcript with no model call, so that what reads it is timed. Some calls fail."""

    name = identity = "reader"

    async def run(self, episode):
        async for _ in episode.requests():
            for turn in range(1, episode.task.max_turns):
                call = {"name": "page", "args": {"number": turn}, "id": f"call-{turn}"}
                result = page.func(turn) if turn % 7 else f"Error: page {turn} is torn"
                episode.messages.append(AIMessage("", tool_calls=[call]))
                episode.messages.append(ToolMessage(result, tool_call_id=call["id"], name="page"))
            knows = any(RULE in each.body for each in episode.skills)
            episode.messages.append(AIMessage(episode.task.answers[0] if knows else "I lost count."))


def reflect(out=OUT):
    skill.optimize(long_tasks(30), agent=Reader(), optimizer=A, out=out)


def finish_turns(turns):
    write_turns(turns)
    reflect(DONE)


def finish_folder(count):
    write_folder(count)
    skill.optimize(TASKS, A, skill=SKILLS, out=DONE)


def finish_tasks(count):
    write_tasks(count)
    skill.optimize(TASKS, A, out=DONE)


def cli(*words):
    sys.argv = ["openclaw-skill", *words]
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise


def job(command, *words):
    return partial(cli, command, TASKS, "--model", A, *words, "--out", OUT)


class Parent(TypedDict, total=False):
    stop_reason: str


def node(build):
    """The graph that `build` makes, inside a parent graph."""

    def invoke():
        with skill.Run(OUT) as run:
            graph = build(run, skill.load_tasks(TASKS), [skill.ModelAgent(A), skill.ModelAgent(B)])
            StateGraph(Parent).add_node("inner", graph).add_edge(START, "inner").compile().invoke({})

    return invoke


def skillopt_node(run, tasks, agents):
    split, blank = tasks.for_learning(), skill.Skill("blank", "For every request.")
    return skill.skillopt_graph(run, split.train, split.val, agents[0], A, blank)


def select():
    index = skill.SkillIndex(skill.load_skills(SKILLS))
    assert all(index.select(task.prompt) for task in skill.load_tasks(TASKS))


def answer_with_skills():
    agent = skill.skill_agent(A, skills=SKILLS)
    for task in skill.load_tasks(TASKS):
        agent.invoke({"messages": task.prompt})


@dataclass
class Feature:
    unit: str
    usual: int
    prepare: Callable[[int], object]
    python: Callable[[], object]
    cli: Callable[[], object] | None = None
    graph: Callable[[], object] | None = None


FEATURES = {
    "eval": Feature(
        "tasks",
        100,
        write_tasks,
        lambda: skill.evaluate(TASKS, A, out=OUT),
        job("eval"),
        node(lambda run, tasks, agents: skill.evaluation_graph(run, list(tasks), agents[0])),
    ),
    "optimize": Feature(
        "tasks",
        100,
        write_tasks,
        lambda: skill.optimize(TASKS, A, out=OUT),
        job("optimize"),
        node(skillopt_node),
    ),
    "optimize-folder": Feature(
        "skills",
        20,
        write_folder,
        lambda: skill.optimize(TASKS, A, skill=SKILLS, out=OUT),
        job("optimize", "--skill", SKILLS),
    ),
    "search": Feature(
        "tasks",
        5,
        write_tasks,
        lambda: skill.search(TASKS, [A, B], out=OUT),
        job("search", "--model", B),
        node(lambda run, tasks, agents: skill.csts_graph(run, list(tasks), agents, A, [A, B])),
    ),
    "learn": Feature(
        "tasks",
        20,
        write_tasks,
        lambda: skill.learn(TASKS, [A, B], out=OUT),
        job("learn", "--model", B),
        node(lambda run, tasks, agents: skill.learn_graph(run, tasks.for_learning(), agents, A, [A, B], A)),
    ),
    "audit": Feature(
        "skills",
        20,
        write_folder,
        lambda: skill.audit(TASKS, A, skills=SKILLS, out=OUT),
        job("audit", "--skill", SKILLS),
    ),
    "compare": Feature(
        "skills",
        20,
        write_folder,
        lambda: skill.compare(TASKS, A, skills=SKILLS, against=OLD, out=OUT),
        job("compare", "--skill", SKILLS, "--against", OLD),
    ),
    "triggers": Feature(
        "skills",
        20,
        write_requests,
        lambda: skill.triggers(SKILLS, A, requests="requests.csv", out=OUT),
        partial(cli, "triggers", SKILLS, "--model", A, "--requests", "requests.csv", "--out", OUT),
    ),
    "apply": Feature(
        "skills",
        10,
        finish_folder,
        lambda: (skill.apply(DONE, force=True), skill.apply(DONE, undo=True)),
        lambda: (cli("apply", DONE, "--force"), cli("apply", DONE, "--undo")),
    ),
    "export": Feature(
        "skills",
        10,
        finish_folder,
        lambda: export_skills(Path(DONE), Path(OUT), (), force=True),
        partial(cli, "export", DONE, OUT, "--force"),
    ),
    "report": Feature("tasks", 100, finish_tasks, lambda: skill.report(DONE), partial(cli, "report", DONE)),
    "dry-run": Feature(
        "tasks",
        1_000,
        write_tasks,
        lambda: skill.optimize(TASKS, A, dry_run=True, out=OUT),
        job("optimize", "--dry-run"),
    ),
    "select": Feature(
        "skills", 1_000, write_library, select, job("eval", "--skill", SKILLS), answer_with_skills
    ),
    "split": Feature("tasks", 10_000, write_tasks, lambda: skill.load_tasks(TASKS).for_learning()),
    "rollout": Feature(
        "turns",
        20,
        write_turns,
        lambda: read_pages(skill.ModelAgent(A, tools=[page])),
        graph=lambda: read_pages(skill.skill_agent(A, [page], max_turns=999)),
    ),
    "reflection": Feature("turns", 20, write_turns, reflect),
    "report-turns": Feature(
        "turns", 20, finish_turns, lambda: skill.report(DONE), partial(cli, "report", DONE)
    ),
}


def in_fork(function, *arguments):
    """What the function returns in a process of its own, so that nothing is warm from an earlier one."""
    receiver, sender = FORK.Pipe(duplex=False)
    child = FORK.Process(target=lambda: sender.send(function(*arguments)))
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return "failed"
    finally:
        child.join()


def measured(work):
    started = time.process_time()
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        work()
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rollouts = 0
    if any(Path(OUT).glob("*.*")):
        with skill.RunStore(OUT) as store:
            rollouts = sum(1 for _ in store.rollouts())
    shutil.rmtree(OUT, ignore_errors=True)
    return f"{seconds:.2f} s, {peak // 1024} MB" + (f" ({rollouts:,})" if rollouts else "")


def row(name, size, ways):
    feature = FEATURES[name]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        in_fork(feature.prepare, size)
        works = (getattr(feature, way.lower()) for way in ways)
        cells = [in_fork(measured, work) if work else "" for work in works]
    return f"| {name} | {size:,} {feature.unit} | {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=", ".join(FEATURES))
    parser.add_argument("--way", action="append", choices=["Python", "CLI", "Graph"])
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10], help="multiples of the usual size")
    arguments = parser.parse_args()
    ways = arguments.way or ["Python", "CLI", "Graph"]
    FORK.Process(target=SERVER.serve_forever, daemon=True).start()
    for module in PRELOADED:
        importlib.import_module(module)
    print(f"| Feature | Size | {' | '.join(ways)} |\n|---|---|{'---|' * len(ways)}", flush=True)
    for name in arguments.features or FEATURES:
        for times in arguments.times:
            print(row(name, times * FEATURES[name].usual, ways), flush=True)
