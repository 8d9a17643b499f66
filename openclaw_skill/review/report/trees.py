"""A skill tree laid out as a picture, and transfer trials as matrices."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from openclaw_skill.rollouts import Json
from openclaw_skill.skills.tree import Layer, Tree, Trial

_CARD_WIDTH, _CARD_HEIGHT = 232, 50
_COLUMN, _ROW = 288, 60
_LEFT, _TOP = 56, 28
_DRAWN = 50  # trees of each status


def by_status(forest: Sequence[Tree]) -> list[tuple[list[Tree], list[Tree]]]:
    """For each status, the trees to draw and those that are only named."""
    statuses = ("verified", "partial", "failed", "incomplete", "searching")
    groups = ([tree for tree in forest if tree.status == status] for status in statuses)
    return [(group[:_DRAWN], group[_DRAWN:]) for group in groups]


def picture(tree: Tree) -> Json:
    """A column for each subtask, and in it a card for each candidate, joined to the node it continues."""
    chosen = {link.node for link in tree.path}
    sizes = Counter(layer.depth for layer in tree.layers for _ in layer.nodes)
    height = max(sizes.values(), default=1) * _ROW
    root = (12, _TOP + height / 2 - (_ROW - _CARD_HEIGHT) / 2)
    placed: Counter[int] = Counter()
    exits: dict[str | None, tuple[float, float]] = {}
    cards = []
    for layer in sorted(tree.layers, key=lambda layer: layer.depth):
        depth = layer.depth
        from_x, from_y = exits.get(layer.parent, root)
        for node in layer.nodes:
            x = _LEFT + depth * _COLUMN
            y = _TOP + (height - sizes[depth] * _ROW) / 2 + placed[depth] * _ROW
            middle, bend = y + _CARD_HEIGHT / 2, (from_x + x) / 2
            edge = f"M{from_x},{from_y}C{bend},{from_y} {bend},{middle} {x},{middle}"
            cards.append({"node": node, "x": x, "y": y, "edge": edge, "chosen": node.id in chosen})
            exits[node.id] = x + _CARD_WIDTH, middle
            placed[depth] += 1
    return {
        "cards": sorted(cards, key=lambda card: card["chosen"]),  # the path is drawn last, on top
        "card": (_CARD_WIDTH, _CARD_HEIGHT),
        "columns": [(_LEFT + depth * _COLUMN, step) for depth, step in enumerate(tree.steps)],
        "root": root,
        "width": _LEFT + max(len(tree.steps) - 1, 0) * _COLUMN + _CARD_WIDTH + 2,
        "height": _TOP + height,
    }


def transfer_matrix(forest: Sequence[Tree]) -> Json | None:
    """What each author's skills added to each model's reward, over all trees."""
    by_author: dict[str, list[Trial]] = defaultdict(list)
    for node in (node for tree in forest for layer in tree.layers for node in layer.nodes):
        if node.skill:
            by_author[node.author or node.origin] += node.trials
    rows = {author: cells(trials) for author, trials in sorted(by_author.items())}
    agents = sorted({agent for row in rows.values() for agent in row})
    return {"agents": agents, "rows": rows} if agents else None


def baselines(layer: Layer) -> dict[str, float]:
    """Each model's mean reward without a skill, on the tasks that the candidates were tried on."""
    rewards: dict[str, dict[str, float]] = defaultdict(dict)
    for trial in (trial for node in layer.nodes for trial in node.trials):
        rewards[trial.agent][trial.task] = trial.baseline
    return {agent: fmean(by_task.values()) for agent, by_task in rewards.items()}


def cells(trials: Iterable[Trial]) -> dict[str, Json]:
    """By agent: the mean reward without the skill and with it, over the trials that ran."""
    pairs = defaultdict(list)
    for trial in trials:
        if trial.reward is not None:
            pairs[trial.agent].append((trial.baseline, trial.reward))
    means = {agent: [fmean(side) for side in zip(*own, strict=True)] for agent, own in pairs.items()}
    return {
        agent: {"trials": len(pairs[agent]), "without": old, "with": new, "lift": new - old}
        for agent, (old, new) in means.items()
    }
