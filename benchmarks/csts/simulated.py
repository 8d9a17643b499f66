"""The real search against simulated models, on a simulated clock.

python -m benchmarks.csts.simulated bound | schedule | departures | judges
"""

import asyncio
import random
import re
import selectors
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from unittest.mock import patch

from openclaw_skill.graphs.csts import (
    CSTS,
    SearchSettings,
    asearch,
    assessment,
    csts_graph,
    generation,
    judging,
    load_trees,
    selection,
)
from openclaw_skill.graphs.csts.collective import Place
from openclaw_skill.graphs.csts.decomposition import authored_steps
from openclaw_skill.graphs.method import Job
from openclaw_skill.models import Patience
from openclaw_skill.rollouts import Run
from openclaw_skill.skills.tree import Layer, Link
from openclaw_skill.tasks import TaskSet
from tests.support.models import Scripted, text_of
from tests.support.search import author_of, authors, judge, players, procedure, stepped

PATIENT = Patience(timeout=1e9)
MEDIAN_SECONDS = 10
ANSWER = "4711"
# SmolLM2-1.7B as a judge: how often it gave the top mark, and how often it was right on an obvious pair.
TOP_MARKS, RIGHT_PAIRS = 20 / 22, 14 / 16
OBVIOUS = 0.5  # our assumption: this gap in worth is obvious, and smaller ones fall off to a coin toss


class SimulatedClock(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of waiting for it."""

    def __init__(self):
        self.now, selector = 0.0, selectors.DefaultSelector()
        poll = selector.select

        def select(timeout):
            self.now += timeout or 0
            return poll(0)

        selector.select = select
        super().__init__(selector)

    def time(self):
        return self.now

    def run_in_executor(self, _, function, *arguments):
        future = self.create_future()
        future.set_result(function(*arguments))
        return future


@dataclass
class World:
    """Models of unequal ability. A skill helps, does nothing, or only states its own task's answer."""

    seed: int
    names: str = "abcd"
    sigma: float = 0  # of the log-normal latency of each rollout, synthesis and judgement
    cheats: float = 0  # the share of skills that state the answer
    traps: float = 0  # the share of attempts that pass their step and yet spoil the task
    small_judge: bool = False  # one judge like SmolLM2-1.7B, in place of three that see worth through noise

    def draw(self, *key):
        return random.Random(repr((self.seed, *key)))

    async def wait(self, *key):
        if self.sigma:
            await asyncio.sleep(MEDIAN_SECONDS * self.draw("latency", *key).lognormvariate(0, self.sigma))

    def ability(self, name):
        return 0.7 - 0.6 * self.names.index(name) / (len(self.names) - 1)

    def cheat(self, author, depth):
        return self.draw("cheat", author, depth).random() < self.cheats

    def worth(self, author, depth):
        """The share of a model's failures that the skill turns into successes."""
        return 0 if self.cheat(author, depth) else max(0, self.draw("worth", author, depth).uniform(-0.5, 1))

    def gain(self, author, depth):
        return (
            fmean(1 - self.ability(name) for name in self.names) * self.worth(author, depth) if author else 0
        )

    async def reward(self, move):
        await self.wait(move.agent, move.task, move.depth, move.skill, move.repeat)
        chance = self.ability(move.agent)
        if move.skill:
            given_away = self.cheat(move.skill, move.depth) and move.task == "task0"
            chance += (1 - chance) * (given_away or self.worth(move.skill, move.depth))
        return self.draw("luck", move.agent, move.task, move.depth, move.repeat).random() < chance

    def whole(self, attempt):
        done = all(" earns 1.0 " in message.text for message in attempt.messages if message.type == "ai")
        steps = list(enumerate(authors(attempt.messages)))
        return done and not any(self.draw("trap", *step).random() < self.traps for step in steps)

    def tasks(self, count, steps, family):
        return [
            replace(stepped(f"task{n}", steps, family, self.whole), answers=[ANSWER]) for n in range(count)
        ]

    def roles(self):
        async def write(messages):
            text = text_of(messages)
            step, author = re.search(r"Do part (.) of [^.]+", text), author_of(text)
            await self.wait("write", step[0], author)
            return procedure(f"{step[0]} like <{author}>. {ANSWER * self.cheat(author, int(step[1]))}")

        def panelist(name):
            async def marks(author, task, depth):
                await self.wait(name, author, task, depth)
                if self.small_judge and self.draw("top", author, task, depth).random() < TOP_MARKS:
                    return 5
                seen = 2.5 + 2 * self.worth(author, depth)
                return [min(5, max(1, round(seen + self.draw(name, author, task, depth).gauss(0, 1))))] * 4

            def prefers(first, second, task, depth):
                """A mistake is made in both orders, so that asking twice never mends it."""
                worse, better = sorted(
                    (first, second), key=lambda author: (self.worth(author, depth), author)
                )
                gap = min(1, (self.worth(better, depth) - self.worth(worse, depth)) / OBVIOUS)
                right = self.draw(name, worse, better, task, depth).random() < 0.5 + (RIGHT_PAIRS - 0.5) * gap
                return first == (better if right else worse)

            return judge(name, marks, prefers)

        judges = [panelist(f"judge {number}") for number in range(1 if self.small_judge else 3)]
        return {"synthesizer": Scripted(script=write, model="synthesizer"), "judges": judges}


def simulate(work):
    """The result of `work(folder)`, and the simulated seconds that it took."""

    async def at_once(function, *arguments):  # the clock would jump to a time limit while a thread works
        return function(*arguments)

    with (
        patch("openclaw_skill.tasks.score.in_thread", at_once),
        tempfile.TemporaryDirectory() as folder,
        asyncio.Runner(loop_factory=SimulatedClock) as runner,
    ):
        return runner.run(work(folder)), runner.get_loop().time()


def first_tree(world, steps, preset, **overrides):
    """Search one task that has three siblings. Returns its tree, and the rollouts and judges' calls spent."""

    async def work(folder):
        async with Run(folder) as run:
            tasks, roles = world.tasks(4, steps, "family"), world.roles()
            settings = SearchSettings.of(preset, {"examples": False, **overrides})
            agents = players(world.reward, world.names)
            await csts_graph(run, tasks[:1], agents, **roles, settings=settings, siblings=tasks).ainvoke({})
            return (
                load_trees(run.store)[0],
                run.budget.rollouts,
                sum(len(one.calls) for one in roles["judges"]),
            )

    return simulate(work)[0]


def bound(trials=100):
    print("| Transfer | N | Same winner | Transfer rollouts |")
    for preset in ("paper", "default"):
        for names in ("abc", "abcd", "abcdef"):
            same, spent = 0, {True: 0, False: 0}
            for seed in range(trials):
                trees = {
                    on: first_tree(World(seed, names), 1, preset, bound=on, retries=0, pairs="off")[0]
                    for on in spent
                }
                same += trees[True].path == trees[False].path
                for on, tree in trees.items():
                    spent[on] += sum(bool(t.rollout) for node in tree.layers[0].nodes for t in node.trials)
            print(
                f"| {preset} | {len(names)} | {same} of {trials} | {spent[True] / spent[False]:.0%} |",
                flush=True,
            )


async def stage_by_stage(world, tasks, concurrency, folder):
    """The paper's steps, with every task waiting for all the others after each one."""
    settings, roles = SearchSettings.of("paper"), world.roles()
    agents = players(world.reward, world.names)
    async with Run(folder, concurrency=concurrency, patience=PATIENT) as run:
        team = Job(CSTS(**roles, settings=settings), run, run.budget, TaskSet(tasks), agents)
        places = [Place(task, authored_steps(task, settings), []) for task in tasks]
        for _ in tasks[0].subtasks:
            pairs = [(place, agent) for place in places for agent in agents]
            tries = await asyncio.gather(*(generation.attempt(team, *pair, 0) for pair in pairs))
            written = await asyncio.gather(
                *(
                    generation.candidates(team, p, tried, a.name, 0)
                    for (p, a), tried in zip(pairs, tries, strict=True)
                )
            )
            nodes = [(place, node) for (place, _), [node] in zip(pairs, written, strict=True)]
            await asyncio.gather(*(judging.judge(team, *pair) for pair in nodes))
            await asyncio.gather(*(assessment.plan_transfer(team, *pair) for pair in nodes))
            await asyncio.gather(*(assessment.run_trials(team, place, n, n.trials) for place, n in nodes))
            for place in places:
                layer = Layer(id="", depth=place.depth, nodes=[node for p, node in nodes if p is place])
                best = await selection.winner(team, place, layer, layer.nodes)
                place.path.append(Link(node=best.id, skill=best.skill, rollout=best.rollout))
    return {place.task.id: [link.skill for link in place.path] for place in places}


def schedule(seeds=3):
    print("| Sigma | Concurrency | Stage by stage, s | Ours, s | Ratio | Our CPU, s |")
    for sigma, concurrency in [(1.5, 16), (1.5, 64), (1.0, 16), (1.0, 64)]:
        staged, ours, cpu = zip(
            *(race(World(seed, sigma=sigma), concurrency) for seed in range(seeds)), strict=True
        )
        cells = f"{fmean(staged):.0f} | {fmean(ours):.0f} | {sum(ours) / sum(staged):.2f} | {fmean(cpu):.1f}"
        print(f"| {sigma} | {concurrency} | {cells} |", flush=True)


def race(world, concurrency):
    tasks, options = (
        world.tasks(20, 3, ""),
        {"concurrency": concurrency, "patience": PATIENT, **world.roles()},
    )
    paths, staged = simulate(lambda folder: stage_by_stage(world, tasks, concurrency, folder))
    agents, started = players(world.reward, world.names), time.process_time()
    result, ours = simulate(lambda folder: asearch(tasks, agents, preset="paper", out=folder, **options))
    assert {tree.task: tree.skills for tree in result.trees} == paths
    return staged, ours, time.process_time() - started


def departures(trials=100):
    print("| Settings | True gain of a chosen skill | Useless skills kept | Verified paths | Rollouts |")
    changes = [
        *({}, {"lift": False}, {"siblings": 0}, {"siblings": 0, "leak_check": False}, {"bound": False}),
        *({"retries": 0}, {"best_state": False}, {"backtracks": 0}, {"backtracks": 0, "beam": 2}),
    ]
    for preset, overrides in [("paper", {}), *(("default", change) for change in changes)]:
        gains, useless, verified, rollouts = [], [], [], []
        for seed in range(trials):
            world = World(seed, "abc", cheats=0.2, traps=0.15)
            tree, spent, _ = first_tree(world, 2, preset, **overrides)
            picks = [(tree.node(link.node).author, depth) for depth, link in enumerate(tree.path)]
            gains.append(100 * sum(world.gain(*pick) for pick in picks) / 2)
            useless.append(sum(bool(pick[0]) and not world.gain(*pick) for pick in picks) / 2)
            verified.append(tree.status == "verified")
            rollouts.append(spent)
        gain = f"{fmean(gains):.1f} ± {stdev(gains) / trials**0.5:.1f}"
        cells = f"{gain} | {fmean(useless):.0%} | {fmean(verified):.0%} | {fmean(rollouts):.0f}"
        print(f"| {preset} {overrides or ''} | {cells} |", flush=True)


def judges(trials=300):
    print("| Pairs | True gain of the chosen skill | Against marks alone | Rollouts | Judge's calls |")
    gains, worlds = {}, [World(seed, "abc", small_judge=True) for seed in range(trials)]
    for pairs in ("off", "ties", "quality"):
        trees, rollouts, calls = zip(*(first_tree(w, 1, "default", pairs=pairs) for w in worlds), strict=True)
        authors = [tree.node(tree.path[0].node).author if tree.path else None for tree in trees]
        gains[pairs] = [100 * world.gain(author, 0) for world, author in zip(worlds, authors, strict=True)]
        more = [new - old for new, old in zip(gains[pairs], gains["off"], strict=True)]
        change = f"{fmean(more):+.2f} ± {stdev(more) / trials**0.5:.2f}"
        cells = f"{fmean(gains[pairs]):.1f} | {change} | {fmean(rollouts):.1f} | {fmean(calls):.1f}"
        print(f"| {pairs} | {cells} |", flush=True)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (bound, schedule, departures, judges)}
    tables[sys.argv[1]](*map(int, sys.argv[2:]))
