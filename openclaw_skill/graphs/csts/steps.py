"""The nodes of a tree's search. graph.py connects them."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from langgraph.runtime import Runtime
from langgraph.types import Send

from openclaw_skill.graphs.csts import assessment, decomposition, generation, judging, selection
from openclaw_skill.graphs.csts.collective import Lookups, Search, place_of, steps_of
from openclaw_skill.graphs.csts.rewards import Bystander, Finished
from openclaw_skill.graphs.csts.siblings import siblings_of
from openclaw_skill.rollouts import Request
from openclaw_skill.skills import SkillIndex
from openclaw_skill.skills.tree import Ending, Layer, Link, Node, Trajectory, Tree

_REUSE_CANDIDATES = 2


class TreeState(TypedDict, total=False):
    task: str
    paths: list[dict[str, str]]  # the beam: each path's nodes, with the rollout that it went on from
    layers: list[str]  # the layers that follow those paths
    round: int


class CandidateState(TypedDict):
    task: str
    layer: str
    author: int  # n
    sample: int


class Growing:
    """What the ids in those states stand for, until a tree is finished."""

    def __init__(self, job: Search) -> None:
        self.trees: dict[str, Tree] = {}
        self.candidates: dict[tuple[object, ...], tuple[Trajectory, list[Node]]] = {}
        self.library = SkillIndex(job.skills)
        # Enough trees to keep every worker busy. Thousands more would only hold memory while they queue.
        self.slots = asyncio.Semaphore(4 * job.run.concurrency)


async def decompose(state: TreeState, runtime: Runtime[Search]) -> TreeState:
    """T -> (t_1, ..., t_M)."""
    job = runtime.context
    task = job.cached(Lookups).tasks[state["task"]]
    tree = Tree(task=task.id, family=task.family, prompt=task.prompt, steps=await steps_of(job, task))
    tree.verifiers = decomposition.verifiers_of(task)
    job.cached(Growing).trees[task.id] = tree
    return _saved(job, tree, [[]])


async def reuse(state: TreeState, runtime: Runtime[Search]) -> TreeState:
    """Open a layer after each path, and fill it from the library if a skill there solves its step."""
    job, tree = _open(state, runtime)
    layers = [tree.grow(path) for path in _paths(tree, state)]
    if job.method.settings.reuse:
        await asyncio.gather(*(_reuse(job, tree, layer) for layer in layers))
    return {"layers": [layer.id for layer in layers], "round": 0}


async def fan_out(state: TreeState, runtime: Runtime[Search]) -> list[Send] | str:
    return [Send("candidate", candidate) for candidate in _round(state, runtime)] or "select"


async def generate(state: CandidateState, runtime: Runtime[Search]) -> None:
    """CSN-Gen: one model attempts the subtask, and the synthesizer writes a skill from its trajectory."""
    job, tree = _open(state, runtime)
    place, agent = place_of(job, tree, tree.layer(state["layer"])), job.agents[state["author"]]
    rollout = replace(await generation.attempt(job, place, agent, state["sample"]), agent=agent.name)
    prefix = "{layer}.{author}.{sample}".format_map(state)
    nodes = await generation.candidates(job, place, rollout, prefix, state["sample"])
    job.cached(Growing).candidates[_key(state)] = generation.summary(rollout, agent.name), nodes


async def assess(state: CandidateState, runtime: Runtime[Search]) -> None:
    """CSN-Assess: the judges give Q while the other models give Tran."""
    job, tree = _open(state, runtime)
    place, settings = place_of(job, tree, tree.layer(state["layer"])), job.method.settings
    _, nodes = job.cached(Growing).candidates[_key(state)]

    async def transfer(node: Node) -> None:
        await assessment.plan_transfer(job, place, node)
        if not settings.bound:  # otherwise `select` runs the trials that it needs
            await assessment.run_trials(job, place, node, node.trials)

    written = [node for node in nodes if node.skill]
    if not settings.assess:
        for node in written:
            assessment.bar_leaks(job, place, node, has_sibling=bool(siblings_of(job, place)))
        return
    marked = [] if settings.pairs == "quality" else written
    await asyncio.gather(*(judging.judge(job, place, node) for node in marked), *map(transfer, written))


async def collect(state: TreeState, runtime: Runtime[Search]) -> TreeState:
    """S_m = {s_{m,1}, ..., s_{m,N}}, in the order of the models."""
    job, tree = _open(state, runtime)
    for candidate in _round(state, runtime):
        attempt, nodes = job.cached(Growing).candidates.pop(_key(candidate))
        layer = tree.layer(candidate["layer"])
        layer.attempts.append(attempt)
        layer.nodes += nodes
    return {"round": state["round"] + 1}


async def select(state: TreeState, runtime: Runtime[Search]) -> TreeState:
    """s* = argmax (Q + Tran)."""
    job, tree = _open(state, runtime)
    layers, settings = list(map(tree.layer, state["layers"])), job.method.settings
    if settings.assess and settings.pairs != "off" and job.method.judges:
        await asyncio.gather(
            *(judging.compare_equals(job, place_of(job, tree, layer), layer.nodes) for layer in layers)
        )
    for layer in layers if settings.lift else ():
        layer.nodes.append(Node(id=f"{layer.id}.none", origin="none", transfer=0))
    found = await asyncio.gather(*(selection.extensions(job, tree, layer) for layer in layers))
    paths = selection.best_paths(tree, [path for paths in found for path in paths], settings.beam)
    if paths and len(paths[0]) > len(tree.path):
        tree.path = paths[0]
    return _saved(job, tree, paths)


async def verify(state: TreeState, runtime: Runtime[Search]) -> TreeState:
    """Apply the task's real verifier to what each whole path left behind."""
    job, tree = _open(state, runtime)
    tree.endings += await asyncio.gather(*(_ending(job, tree, path) for path in _paths(tree, state)))
    return _saved(job, tree, [])


async def backtrack(state: TreeState, runtime: Runtime[Search]) -> TreeState:
    """End with a verified path, or else go back to the latest choice that has an alternative."""
    job, tree = _open(state, runtime)
    verified = any(job.method.settings.solves(ending.score) for ending in tree.endings)
    if job.method.settings.backtracks and not verified and (path := await selection.alternative(job, tree)):
        return _saved(job, tree, [path])
    conclude(job, tree)
    return {"paths": []}


async def onward(otherwise: str, state: TreeState, runtime: Runtime[Search]) -> str:
    if not state["paths"]:
        return otherwise
    _, tree = _open(state, runtime)
    return "verify" if len(state["paths"][0]) == len(tree.steps) else "reuse"


def conclude(job: Search, tree: Tree, interruption: str = "") -> None:
    """Settle the tree's path and status, and record it for the last time."""
    best = max(tree.endings, key=lambda ending: -1 if ending.score is None else ending.score, default=None)
    if best and best.score is not None:
        tree.path, tree.score = best.path, best.score
        if job.method.settings.solves(best.score):
            tree.status, tree.reason = "verified", ""
        else:
            tree.status = "partial" if best.score else "failed"
            tree.reason = f"the task's verifier gave the path {best.score:.2g}"
    else:
        tree.status, tree.reason = "incomplete", interruption or _obstacle(job, tree)
    job.record(tree.task, tree)
    job.run.say(f"Tree {tree.task}: {tree.status}{tree.reason and ', ' + tree.reason}")


def _obstacle(job: Search, tree: Tree) -> str:
    if tree.endings:
        return "the task's verifier could not score the path"
    layer = max(tree.layers, key=lambda layer: layer.depth)
    if layer.best_reward is None:
        cause = job.run.store.rollout(layer.attempts[0].rollout).error
    else:
        errors = [node.error for node in layer.nodes if node.error][:1]
        cause = ", and ".join(errors if errors and layer.best_reward else ["no model solved it", *errors])
    return f"step {layer.depth + 1} has no usable candidate: {cause}"


def _round(state: TreeState, runtime: Runtime[Search]) -> list[CandidateState]:
    """Every model attempts each new layer, and again while none of them has done it well."""
    job, tree = _open(state, runtime)
    settings, number = job.method.settings, state["round"]
    first = settings.self_samples if len(job.agents) == 1 else 1
    return [
        CandidateState(task=tree.task, layer=layer.id, author=author, sample=sample)
        for layer in map(tree.layer, state["layers"])
        if number <= settings.retries and not settings.is_good(layer.best_reward)
        if layer.best_reward is not None or not number  # errors have been retried already
        for author in range(len(job.agents))
        for sample in ([first + number - 1] if number else range(first))
    ]


async def _reuse(job: Search, tree: Tree, layer: Layer) -> None:
    place = place_of(job, tree, layer)
    for skill in job.cached(Growing).library.for_subtask(place.step.prompt, _REUSE_CANDIDATES):
        version = job.run.store.add_skill(skill)
        attempts = await selection.guided_attempts(job, place, version, "reuse")
        solved = [attempt for attempt in attempts if job.method.settings.solves(attempt.reward)]
        if len(solved) > len(attempts) / 2:
            layer.attempts = attempts
            layer.nodes = [Node(id=f"{layer.id}.library", origin="library", skill=version)]
            return


async def _ending(job: Search, tree: Tree, path: list[Link]) -> Ending:
    task, last = job.cached(Lookups).tasks[tree.task], job.run.store.rollout(path[-1].rollout)
    # Without a check of its own, the last step had its reward from the real verifier.
    if len(path) > 1 and task.subtasks and task.subtasks[-1].verifier:
        whole, tags = replace(task, verifier=Finished(task)), {"split": "train", "role": "verify"}
        [last] = await job.rollouts([Request(whole, Bystander(), after=last.key, tags=tags)])
    return Ending(path=path, score=last.score)


def _open(state: TreeState | CandidateState, runtime: Runtime[Search]) -> tuple[Search, Tree]:
    return runtime.context, runtime.context.cached(Growing).trees[state["task"]]


def _key(candidate: CandidateState) -> tuple[object, ...]:
    return candidate["task"], candidate["layer"], candidate["author"], candidate["sample"]


def _paths(tree: Tree, state: TreeState) -> list[list[Link]]:
    return [
        [Link(node=node, skill=tree.node(node).skill, rollout=rollout) for node, rollout in path.items()]
        for path in state["paths"]
    ]


def _saved(job: Search, tree: Tree, paths: Sequence[list[Link]]) -> TreeState:
    job.record(tree.task, tree)
    return {"paths": [{link.node: link.rollout for link in path} for path in paths]}
