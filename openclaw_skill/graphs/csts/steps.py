"""The nodes of a tree's search. graph.py connects them."""

import asyncio
import operator
from dataclasses import dataclass, replace
from typing import Annotated, TypedDict

from langgraph.types import Send

from openclaw_skill.graphs.csts import assessment, decomposition, generation, selection
from openclaw_skill.graphs.csts.collective import Collective, Place
from openclaw_skill.graphs.csts.rewards import Bystander, Finished
from openclaw_skill.rollouts import Json, Request
from openclaw_skill.skills.tree import Ending, Layer, Link, Node, Trajectory, Tree

_REUSE_CANDIDATES = 2


class Found(TypedDict, total=False):
    found: Annotated[list[Json], operator.add]  # {layer, round, attempt, nodes} from each candidate


class TreeState(Found, total=False):
    task: str
    tree: Json
    paths: list[list[Json]]  # the beam
    layers: list[str]  # the layers that follow those paths
    round: int


class CandidateState(Found, total=False):
    tree: Json
    layer: str
    round: int
    author: str
    sample: int
    attempt: Json
    nodes: list[Json]


@dataclass(frozen=True)
class Steps:
    collective: Collective

    async def decompose(self, state: TreeState) -> TreeState:
        """T -> (t_1, ..., t_M)."""
        collective, task = self.collective, self.collective.tasks[state["task"]]
        model = collective.run.model(collective.synthesizer, "decomposer")
        steps = await decomposition.decompose(task, model, collective.settings)
        tree = Tree(task=task.id, family=task.family, prompt=task.prompt, steps=steps)
        tree.verifiers = decomposition.verifiers_of(task)
        return self._saved(tree, [[]])

    async def reuse(self, state: TreeState) -> TreeState:
        """Open a layer after each path, and fill it from the library if a skill there solves its step."""
        tree, paths = _read(state)
        layers = [tree.grow(path) for path in paths]
        if self.collective.settings.reuse:
            await asyncio.gather(*(self._reuse(tree, layer) for layer in layers))
        return {"tree": tree.model_dump(), "layers": [layer.id for layer in layers], "round": 0}

    async def fan_out(self, state: TreeState) -> list[Send] | str:
        """Every model attempts each new layer, and again while none of them has solved it."""
        settings, agents, number = self.collective.settings, self.collective.agents, state["round"]
        tree = Tree.model_validate(state["tree"])
        first = settings.self_samples if len(agents) == 1 else 1
        samples = [first + number - 1] if number else range(first)
        start = {"tree": state["tree"], "round": number}
        return [
            Send("candidate", {**start, "layer": layer.id, "author": author, "sample": sample})
            for layer in map(tree.layer, state["layers"])
            if number <= settings.retries and not settings.solves(layer.best_reward)
            if layer.best_reward is not None or not number  # errors have been retried already
            for author in agents
            for sample in samples
        ] or "select"

    async def generate(self, state: CandidateState) -> CandidateState:
        """CSN-Gen: one model attempts the subtask, and the synthesizer writes a skill from its trajectory."""
        place, author, sample = self._place(state), state["author"], state["sample"]
        rollout = await generation.attempt(self.collective, place, author, sample)
        prefix = f"{state['layer']}.{list(self.collective.agents).index(author)}.{sample}"
        nodes = await generation.candidates(
            self.collective, place, replace(rollout, agent=author), prefix, sample
        )
        attempt = generation.summary(rollout, author)
        return {"attempt": attempt.model_dump(), "nodes": [node.model_dump() for node in nodes]}

    async def assess(self, state: CandidateState) -> Found:
        """CSN-Assess: the judges give Q while the other models give Tran."""
        collective, place = self.collective, self._place(state)
        nodes = [Node.model_validate(node) for node in state["nodes"]]

        async def transfer(node: Node) -> None:
            await assessment.plan_transfer(collective, place, node)
            if not collective.settings.bound:  # otherwise `select` runs the trials that it needs
                await assessment.run_trials(collective, place, node, node.trials)

        written = [node for node in nodes if node.skill and collective.settings.assess]
        await asyncio.gather(
            *(assessment.judge(collective, place, node) for node in written), *map(transfer, written)
        )
        found = {"layer": state["layer"], "round": state["round"], "attempt": state["attempt"]}
        return {"found": [{**found, "nodes": [node.model_dump() for node in nodes]}]}

    async def collect(self, state: TreeState) -> TreeState:
        """S_m = {s_{m,1}, ..., s_{m,N}}, in the order of the models."""
        tree = Tree.model_validate(state["tree"])
        for found in state["found"]:
            if found["layer"] in state["layers"] and found["round"] == state["round"]:
                layer = tree.layer(found["layer"])
                layer.attempts.append(Trajectory.model_validate(found["attempt"]))
                layer.nodes += map(Node.model_validate, found["nodes"])
        return {"tree": tree.model_dump(), "round": state["round"] + 1}

    async def select(self, state: TreeState) -> TreeState:
        """s* = argmax (Q + Tran)."""
        collective, settings = self.collective, self.collective.settings
        tree = Tree.model_validate(state["tree"])
        layers = list(map(tree.layer, state["layers"]))
        for layer in layers if settings.lift else ():
            layer.nodes.append(Node(id=f"{layer.id}.none", origin="none", transfer=0))
        found = await asyncio.gather(*(selection.extensions(collective, tree, layer) for layer in layers))
        paths = selection.best_paths(tree, [path for paths in found for path in paths], settings.beam)
        if paths and len(paths[0]) > len(tree.path):
            tree.path = paths[0]
        return self._saved(tree, paths)

    async def verify(self, state: TreeState) -> TreeState:
        """Apply the task's real verifier to what each whole path left behind."""
        tree, paths = _read(state)
        scores = await asyncio.gather(*(self._check(tree, path) for path in paths))
        tree.endings += [Ending(path=path, score=score) for path, score in zip(paths, scores, strict=True)]
        return self._saved(tree, [])

    async def backtrack(self, state: TreeState) -> TreeState:
        """End with a verified path, or else go back to the latest choice that has an alternative."""
        tree, settings = Tree.model_validate(state["tree"]), self.collective.settings
        verified = any(settings.solves(ending.score) for ending in tree.endings)
        if (
            settings.backtracks
            and not verified
            and (path := await selection.alternative(self.collective, tree))
        ):
            return self._saved(tree, [path])
        return {"tree": conclude(self.collective, tree).model_dump(), "paths": []}

    async def _reuse(self, tree: Tree, layer: Layer) -> None:
        collective, place = self.collective, selection.place_of(self.collective, tree, layer)
        for skill in collective.library.for_subtask(place.step.prompt, _REUSE_CANDIDATES):
            version = collective.run.store.add_skill(skill)
            attempts = await selection.guided_attempts(collective, place, version, "reuse")
            if 2 * sum(collective.settings.solves(attempt.reward) for attempt in attempts) > len(attempts):
                layer.attempts = attempts
                layer.nodes = [Node(id=f"{layer.id}.library", origin="library", skill=version)]
                return

    async def _check(self, tree: Tree, path: list[Link]) -> float | None:
        run, task, last = self.collective.run, self.collective.tasks[tree.task], path[-1].rollout
        if len(path) == 1 or not (task.subtasks and task.subtasks[-1].verifier):
            return run.store.rollout(last).score  # the real verifier gave the last step its reward
        whole = replace(task, verifier=Finished(task))
        tags = {"split": "train", "role": "verify"}
        return (await run.rollout(Request(whole, Bystander(), after=last, tags=tags))).score

    def _place(self, state: CandidateState) -> Place:
        tree = Tree.model_validate(state["tree"])
        return selection.place_of(self.collective, tree, tree.layer(state["layer"]))

    def _saved(self, tree: Tree, paths: list[list[Link]]) -> TreeState:
        self.collective.run.record("tree", tree.task, data := tree.model_dump())
        return {"tree": data, "paths": [[link.model_dump() for link in path] for path in paths]}


def conclude(collective: Collective, tree: Tree, interruption: str = "") -> Tree:
    """Settle the tree's path and status, and record it for the last time."""
    best = max(tree.endings, key=lambda ending: -1 if ending.score is None else ending.score, default=None)
    if best and best.score is not None:
        tree.path, tree.score = best.path, best.score
        tree.status = "verified" if collective.settings.solves(best.score) else "failed"
        tree.reason = (
            "" if tree.status == "verified" else f"the task's verifier gave the path {best.score:.2g}"
        )
    else:
        tree.status, tree.reason = "incomplete", interruption or _obstacle(collective, tree)
    collective.run.record("tree", tree.task, tree.model_dump())
    collective.run.say(f"Tree {tree.task}: {tree.status}{tree.reason and ', ' + tree.reason}")
    return tree


def _obstacle(collective: Collective, tree: Tree) -> str:
    if tree.endings:
        return "the task's verifier could not score the path"
    layer = max(tree.layers, key=lambda layer: layer.depth)
    if layer.best_reward is None:
        cause = collective.run.store.rollout(layer.attempts[0].rollout).error
    else:
        errors = [node.error for node in layer.nodes if node.error][:1]
        cause = ", and ".join(errors if errors and layer.best_reward else ["no model solved it", *errors])
    return f"step {layer.depth + 1} has no usable candidate: {cause}"


def _read(state: TreeState) -> tuple[Tree, list[list[Link]]]:
    paths = [[Link.model_validate(link) for link in path] for path in state["paths"]]
    return Tree.model_validate(state["tree"]), paths
