"""Skills, tools and shorthand for the tests of deployed agents."""

import asyncio

from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

from openclaw_skill.skills import Skill

REFUNDS = Skill("refunds", "Decide whether an order can be refunded.", "Refund within thirty days.")
PDF = Skill(
    "pdf",
    "Merge and split PDF documents.",
    "Run {baseDir}/scripts/merge.sh.",
    {"scripts/merge.sh": b"#!/bin/sh\necho merged\n", "references/flags.md": b"Pass --linearize."},
    frozenset({"scripts/merge.sh"}),
)


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def ask(graph, text, thread=None, *, sync=True):
    """The final state."""
    arguments = {"messages": [("user", text)]}, {"configurable": {"thread_id": thread}} if thread else None
    return graph.invoke(*arguments) if sync else asyncio.run(graph.ainvoke(*arguments))


def chain(state, *nodes, **options):
    builder = StateGraph(state).add_sequence([(f"n{number}", node) for number, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(**options)


def as_sent(model):
    """Every prompt and the tools, as an OpenAI-compatible server would receive them."""
    from langchain_openai.chat_models.base import _convert_message_to_dict

    return [list(map(_convert_message_to_dict, call)) for call in model.calls], model.bound_tools
