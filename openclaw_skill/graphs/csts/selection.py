"""s* = argmax Score: within a layer, across a beam, and again after a path has failed."""

import asyncio
from collections.abc import Sequence, Set

from openclaw_skill.graphs.csts import equations
from openclaw_skill.graphs.csts.assessment import run_trials
from openclaw_skill.graphs.csts.collective import (
    Lookups,
    Place,
    Search,
    place_of,
    roll_out,
)
from openclaw_skill.graphs.csts.generation import summary
from openclaw_skill.skills.tree import Layer, Link, Node, Trajectory, Tree


async def winner(job: Search, place: Place, layer: Layer, nodes: Sequence[Node]) -> Node | None:
    """The best of `nodes`. Trials go to whichever could still score highest, until one has none left."""
    settings = job.method.settings
    usable = [node for node in nodes if node.skill and not node.error]
    typical = equations.quality(node.quality for node in layer.nodes) or 0.0  # if no judge answered

    def rank(node: Node, transfer: float) -> equations.Rank:
        return equations.rank(node, typical if node.quality is None else node.quality, transfer)

    while True:
        hopes = [(node, equations.best_possible_transfer(node.trials)) for node in usable]
        measured = [(rank(node, hope), node) for node, hope in hopes if hope is not None]
        for (score, *_), node in measured:
            node.score = None if node.transfer is None else score
        if not measured:  # assessment is off, or every other model failed
            return max(usable, key=lambda node: rank(node, 0), default=None)
        ranked = [pair for pair in measured if pair[0][1] > 0 or not settings.lift]
        ranked.sort(key=lambda pair: pair[0], reverse=True)
        if not ranked:
            return None
        (best, leader), *others = ranked
        waiting = sorted((trial for trial in leader.trials if not trial.rollout), key=lambda t: t.baseline)
        if not waiting:
            return leader
        margins = [best[0] - rank[0] for rank, _ in others[:1]]
        if settings.lift:  # it must also stay ahead of "no skill"
            margins.append(best[1])
        wave = equations.trials_to_lose_lead(min(margins, default=1), leader.trials)
        await run_trials(job, place, leader, waiting[:wave])


async def choose(job: Search, place: Place, layer: Layer, taken: Set[str]) -> Link | None:
    """The best way on from a layer, leaving out the trajectories in `taken`."""
    settings = job.method.settings
    scored = [attempt for attempt in layer.attempts if attempt.reward is not None]
    good = [
        a.rollout for a in scored if not settings.best_state or (a.reward and a.reward == layer.best_reward)
    ]
    if not (untried := [key for key in good if key not in taken]):
        return None

    def state(node: Node) -> str:
        return node.rollout if node.rollout in good else good[0]

    nodes = [node for node in layer.nodes if state(node) in untried or node.origin == "library"]
    if node := await winner(job, place, layer, nodes):
        return Link(
            node=node.id, skill=node.skill, rollout=state(node) if state(node) in untried else untried[0]
        )
    nothing = next((node for node in layer.nodes if node.origin == "none"), None)
    return Link(node=nothing.id, skill=None, rollout=untried[0]) if nothing else None


async def guided_attempts(job: Search, place: Place, skill: str, role: str) -> list[Trajectory]:
    """Every model's try at the subtask with a skill."""
    rollouts = await asyncio.gather(*(roll_out(job, place, a, skill, role) for a in job.agents))
    return list(map(summary, rollouts, job.cached(Lookups).agents))


async def extensions(job: Search, tree: Tree, layer: Layer) -> list[list[Link]]:
    """The layer's best paths, up to the beam's width."""
    settings, place = job.method.settings, place_of(job, tree, layer)
    if settings.best_state and not settings.solves(layer.best_reward):
        # A skill drawn from failures may solve what no model could.
        node = await winner(job, place, layer, layer.nodes)
        if node and node.skill and (node.transfer or not settings.assess):
            layer.attempts += await guided_attempts(job, place, node.skill, "generate")
    links: list[Link] = []
    while len(links) < settings.beam:
        if not (link := await choose(job, place, layer, {link.rollout for link in links})):
            break
        links.append(link)
    return [[*place.path, link] for link in links]


def best_paths(tree: Tree, paths: Sequence[list[Link]], width: int) -> list[list[Link]]:
    return sorted(paths, key=lambda path: -sum(tree.node(link.node).score or 0 for link in path))[:width]


async def alternative(job: Search, tree: Tree) -> list[Link] | None:
    """The next path to try: the best untried choice of the deepest layer that has one."""
    for layer in sorted(tree.layers, key=lambda layer: -layer.depth):
        needs_search = layer.depth + 1 < len(tree.steps)  # another last step costs only its check
        if needs_search and tree.backtracks == job.method.settings.backtracks:
            break
        place = place_of(job, tree, layer)
        if link := await choose(job, place, layer, tree.explored()):
            if needs_search:
                tree.backtracks += 1
            return [*place.path, link]
    return None
