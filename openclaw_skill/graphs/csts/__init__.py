"""Collective Skill Tree Search. Start with graph.py (the figure) and equations.py."""

from openclaw_skill.graphs.csts.export import (
    Example,
    TrainingLayer,
    load_trees,
    sft_examples,
    training_layers,
)
from openclaw_skill.graphs.csts.graph import csts_graph
from openclaw_skill.graphs.csts.running import SearchResult, asearch, search
from openclaw_skill.graphs.csts.settings import SearchSettings

__all__ = [
    "Example",
    "SearchResult",
    "SearchSettings",
    "TrainingLayer",
    "asearch",
    "csts_graph",
    "load_trees",
    "search",
    "sft_examples",
    "training_layers",
]
