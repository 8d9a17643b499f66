"""Collective Skill Tree Search. Start with graph.py (the figure) and equations.py."""

from openclaw_skill.graphs.csts.export import (
    Example,
    TrainingLayer,
    load_trees,
    sft_examples,
    training_layers,
)
from openclaw_skill.graphs.csts.running import CSTS, SearchResult, asearch, csts_graph, search
from openclaw_skill.graphs.csts.settings import SearchSettings

__all__ = [
    "CSTS",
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
