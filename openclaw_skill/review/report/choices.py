"""Why each candidate of a tree won or lost, worked out from its record with the search's own equations."""

from functools import cached_property
from statistics import fmean

from openclaw_skill.graphs.csts import equations
from openclaw_skill.skills.tree import Layer, Node, Tree

# What decides between equal scores, in the order of `equations.rank`.
_TIE_BREAKS = (
    "it helped other models more",
    "the judges preferred it",
    "it was written from a better attempt",
    "it is shorter",
    "nothing else set them apart, so a fixed order did",
)


class Contest:
    """One layer's candidates."""

    def __init__(self, tree: Tree, layer: Layer) -> None:
        self._tree, self._layer = tree, layer
        chosen = {link.node for link in tree.path}
        self.winner = next((node for node in layer.nodes if node.id in chosen), None)
        self.has_baselines = any(node.origin == "none" for node in layer.nodes)
        went_on = {other.parent for other in tree.layers}
        self._explored = went_on | {link.node for ending in tree.endings for link in ending.path}

    def why(self) -> str:
        """For the layer as a whole."""
        if self.winner:
            return self._why_won(self.winner) if self.winner.skill else self._why_no_skill()
        if self._tree.status == "searching":
            return "Nothing was chosen yet."
        if any(node.id in self._explored for node in self._layer.nodes):
            return "The search went on from here, but this branch did not end best."
        if self._layer.best_reward is None:
            return "Nothing was chosen, since no attempt at this subtask was scored."
        if not self._layer.best_reward:
            return "Nothing was chosen, since no model solved this subtask."
        return "Nothing was chosen: another branch scored higher, none was usable, or the budget ran out."

    def why_of(self, node: Node) -> str:
        if node is self.winner:
            return self.why()
        if node.error:
            return f"Ruled out: {node.error}."
        if node.id in self._explored:
            return "The search went on with it, but that path did not end best."
        if not node.skill:
            if self.winner and self.winner.transfer is None:
                return "Not needed, since there was a usable skill."
            return "Not needed, since a skill did better than none." if self.winner else "Not chosen."
        if (hope := equations.best_possible_transfer(node.trials)) is None:
            return "It was not tried on other models" + self._lost_unmeasured(node)
        if self.has_baselines and hope <= 0:
            return self._why_no_help(node)
        if not self.winner:
            return self.why()
        if node in self._ahead:
            return "It goes on from the same files and transcript as a path that did not end best."
        own, best = self._rank(node), self._rank(self.winner)
        if own[0] == best[0]:
            tie = "tied with" if node.transfer is not None else "could at best tie with"
            return f"It {tie} the winner at {best[0]:.2f}, which won since {self._tie_break(node)}."
        if node.transfer is None:
            return (
                f"Its trials were stopped, since it could score at most {own[0]:.2f} against {best[0]:.2f}."
            )
        return f"It scored {own[0]:.2f}, against the winner's {best[0]:.2f}."

    def _why_won(self, node: Node) -> str:
        if node.origin == "library":
            return "A skill from earlier work solved this subtask for most models, so none was written."
        if self._ahead or any(self._was_dropped(other) for other in self._layer.nodes):
            return "It won because its path ended best: the search also went on with another candidate."
        rivals = [other for other in self._usable if other is not node]
        if node.transfer is None:
            if not rivals:
                return "It won as the only usable candidate, though it was not tried on other models."
            nearest = max(rivals, key=self._rank)
            is_tie = self._rank(nearest)[0] == self._rank(node)[0]
            reason = self._tie_break(nearest) if is_tie else "the judges rated it highest"
            return f"No candidate was tried on other models, and this one won since {reason}."
        score = self._rank(node)[0]
        parts = f"{score:.2f} (rating {score - node.transfer:.2f}, transfer {node.transfer:+.2f})"
        if not (rivals := [other for other in rivals if self._may_help(other)]):
            only = "that helped the models that tried it" if self.has_baselines else "that could be measured"
            return f"It won as the only candidate {only}, and scored {parts}."
        nearest = max(rivals, key=self._rank)
        if (next_best := self._rank(nearest)[0]) == score:
            return (
                f"It scored {parts}, which none could beat, and won the tie since {self._tie_break(nearest)}."
            )
        return f"It won with the highest score, {parts}; no other could reach more than {next_best:.2f}."

    def _why_no_skill(self) -> str:
        if not self._usable:
            return "No skill was chosen, since no usable candidate was written."
        if any(map(self._may_help, self._usable)):
            return "No skill was chosen, since the paths through the candidates that helped did not end best."
        if all(trial.baseline >= 1 for node in self._usable for trial in node.trials):
            return "No skill was chosen, since the models already solve this subtask without one."
        return "No skill was chosen, since no candidate made the models do better than they did without it."

    def _why_no_help(self, node: Node) -> str:
        baseline = fmean(trial.baseline for trial in node.trials)
        if not (ran := [(t.baseline, t.reward) for t in node.trials if t.reward is not None]):
            return f"It could not help, since the models score {baseline:.2f} without it."
        old, new = map(fmean, zip(*ran, strict=True))
        return f"It did not help: the models scored {new:.2f} with it and {old:.2f} without."

    def _lost_unmeasured(self, node: Node) -> str:
        if not (self.winner and self.winner.skill and self.winner.transfer is None):
            return "."
        is_tie = self._rank(node)[0] == self._rank(self.winner)[0]
        return f", and the winner won since {self._tie_break(node) if is_tie else 'it was rated higher'}."

    def _tie_break(self, rival: Node) -> str:
        assert self.winner
        ranks = zip(_TIE_BREAKS, self._rank(self.winner)[1:], self._rank(rival)[1:], strict=True)
        return next((reason for reason, one, other in ranks if one != other), _TIE_BREAKS[-1])

    def _was_dropped(self, node: Node) -> bool:
        return node is not self.winner and node.id in self._explored

    def _may_help(self, node: Node) -> bool:
        hope = equations.best_possible_transfer(node.trials)
        return hope is not None and (hope > 0 or not self.has_baselines)

    @cached_property
    def _usable(self) -> list[Node]:
        return [node for node in self._layer.nodes if node.skill and not node.error]

    @cached_property
    def _ahead(self) -> list[Node]:
        """Those that the winner does not outrank, so that it can only have won by how its path ended."""
        winner, helping = self.winner, list(filter(self._may_help, self._usable))
        if winner is None or winner.skill is None:
            return helping
        return [node for node in helping if self._rank(node) > self._rank(winner)]

    def _rank(self, node: Node) -> equations.Rank:
        typical = equations.quality(other.quality for other in self._layer.nodes) or 0.0
        quality = typical if node.quality is None else node.quality
        return equations.rank(node, quality, equations.best_possible_transfer(node.trials) or 0)
