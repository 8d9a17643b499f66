"""The graphs that langgraph.json serves. Their inputs are JSON: paths on the server, and model specs."""

import asyncio
import functools
import os
from typing import Any, Required

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from typing_extensions import TypedDict

from openclaw_skill.agents.skill_agent import skill_agent
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.csts import CSTS, SearchSettings
from openclaw_skill.graphs.method import Builder
from openclaw_skill.graphs.running import Graph, node
from openclaw_skill.graphs.served.process import in_own_process
from openclaw_skill.graphs.skillopt import OptimizeSettings, SkillOpt
from openclaw_skill.rollouts import Json


class JobInput(TypedDict, total=False):
    tasks: Required[str]
    out: str
    preset: str
    settings: dict[str, Any]
    seed: int
    max_rollouts: int
    max_tokens: int
    max_cost: float
    concurrency: int
    sandbox: str
    judge: str


class SearchInput(JobInput, total=False):
    models: Required[list[str]]
    synthesizer: str
    judges: list[str]
    library: str


class OptimizeInput(JobInput, total=False):
    model: Required[str]
    optimizer: str
    skill: str


class JobOutput(TypedDict, total=False):
    result: dict[str, Any]  # what the command prints with --json


async def agent(config: RunnableConfig) -> Graph:
    """`model` and `skills` come from the run's configuration, or else from the environment."""
    given = config.get("configurable", {})
    model, skills = (
        given.get(name) or os.environ.get(f"OPENCLAW_SKILL_{name.upper()}") for name in ("model", "skills")
    )
    return await asyncio.to_thread(_agent, model, skills)


@functools.lru_cache(maxsize=32)
def _agent(model: str | None, skills: str | None) -> Graph:
    if model:
        return skill_agent(model, skills=skills)

    # The server also builds the graph just to draw it or to read a thread, so only a run may fail.
    async def refuse(_: MessagesState) -> None:
        raise InputError("set OPENCLAW_SKILL_MODEL, or `model` in the run's configuration, to a model spec")

    return StateGraph(MessagesState).add_node("model", node(refuse)).add_edge(START, "model").compile()


def _job_graph(function: str, inputs: Any, method: Builder) -> Graph:
    async def work(given: Json) -> Json:
        if missing := sorted(inputs.__required_keys__ - given.keys()):
            raise InputError(f"the input needs {' and '.join(missing)}")
        arguments = {name: given[name] for name in inputs.__annotations__ if given.get(name) is not None}
        return await in_own_process(function, arguments)

    job = node(work)
    job.deps = [method.compile()]  # for drawings
    builder = StateGraph(inputs, output_schema=JobOutput).add_node(function, job)
    return builder.add_edge(START, function).compile(name=function)


# A method's graph is the same whatever its models and settings.
csts = _job_graph("search", SearchInput, CSTS("", [], SearchSettings()).graph())
skillopt = _job_graph("optimize", OptimizeInput, SkillOpt("", OptimizeSettings()).graph())
