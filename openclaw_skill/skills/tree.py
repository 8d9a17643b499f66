"""A tree of skills: every candidate that a search tried for one task, with its evidence.

Skills appear by version and rollouts by key. The run's store holds both.
"""

from typing import Literal

from pydantic import BaseModel


class Step(BaseModel):
    """A subtask, t_m."""

    name: str
    prompt: str
    reward: Literal["checker", "finisher", "judge"]
    criteria: list[str] = []  # for the judge, fixed before any rollout


class Trajectory(BaseModel):
    """One model's try at a layer's subtask."""

    agent: str
    rollout: str
    reward: float | None


class Trial(BaseModel):
    """One cell of the transfer matrix: a model that tries a task with the candidate."""

    agent: str
    task: str
    after: str | None = None  # the rollout that left this task's start state
    baseline: float = 0  # the reward without the skill, if it is subtracted
    rollout: str | None = None  # None: not run, since it could not change the winner
    reward: float | None = None


class Node(BaseModel):
    """A candidate skill, s_{m,n}. With origin "none" it is the choice to use no skill."""

    id: str
    origin: Literal["synthesized", "example", "library", "none"]
    skill: str | None = None
    length: int = 0  # of the skill's text
    author: str | None = None
    rollout: str | None = None  # the trajectory that it was written from
    reward: float | None = None
    judgements: dict[str, float | None] = {}
    quality: float | None = None
    wins: float | None = None  # the share of comparisons won against skills with the same quality
    tested_on: Literal["task", "siblings"] = "task"
    self_transfer: bool = False
    trials: list[Trial] = []
    transfer: float | None = None
    score: float | None = None
    leaks: list[str] = []
    error: str | None = None  # why it could not be chosen


class Link(BaseModel):
    """A step of a path: the chosen node, and the rollout whose files and transcript the next step gets."""

    node: str
    skill: str | None
    rollout: str


class Layer(BaseModel):
    """The candidates for one subtask from one start state. A beam or a backtrack adds more of one depth."""

    id: str
    depth: int
    parent: str | None = None
    after: str | None = None
    attempts: list[Trajectory] = []
    nodes: list[Node] = []

    @property
    def best_reward(self) -> float | None:
        return max((a.reward for a in self.attempts if a.reward is not None), default=None)


class Ending(BaseModel):
    """A whole path, with the score that the task's own verifier gave its final state."""

    path: list[Link]
    score: float | None


class Tree(BaseModel):
    format: Literal[1, 2] = 2  # 2 has the status "partial", and `Node.wins`
    task: str
    family: str
    prompt: str
    verifiers: str | None = None  # a hash, since code is not stored
    steps: list[Step] = []
    layers: list[Layer] = []
    endings: list[Ending] = []
    backtracks: int = 0
    path: list[Link] = []  # S*, or as much of it as was found
    score: float | None = None
    status: Literal["searching", "verified", "partial", "failed", "incomplete"] = "searching"
    reason: str = ""

    @property
    def skills(self) -> list[str]:
        return [link.skill for link in self.path if link.skill]

    def layer(self, layer_id: str) -> Layer:
        return next(layer for layer in self.layers if layer.id == layer_id)

    def layer_of(self, node_id: str) -> Layer:
        return self.layer(node_id.partition(".")[0])

    def node(self, node_id: str) -> Node:
        return next(node for node in self.layer_of(node_id).nodes if node.id == node_id)

    def grow(self, path: list[Link]) -> Layer:
        """Add the layer that follows a path."""
        parent, after = (path[-1].node, path[-1].rollout) if path else (None, None)
        self.layers.append(Layer(id=str(len(self.layers)), depth=len(path), parent=parent, after=after))
        return self.layers[-1]

    def path_to(self, layer: Layer) -> list[Link]:
        if layer.parent is None or layer.after is None:
            return []
        link = Link(node=layer.parent, skill=self.node(layer.parent).skill, rollout=layer.after)
        return [*self.path_to(self.layer_of(layer.parent)), link]

    def explored(self) -> set[str]:
        """The rollouts that a layer or an ending has gone on from."""
        starts = {layer.after for layer in self.layers if layer.after}
        return starts | {ending.path[-1].rollout for ending in self.endings}
