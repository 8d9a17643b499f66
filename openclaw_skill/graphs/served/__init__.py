"""The graphs that langgraph.json serves. Their inputs are JSON: paths on the server, and model specs."""

import asyncio
import functools
import json
import os
import sys
from typing import Any, Required

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from typing_extensions import TypedDict

from openclaw_skill.agents.skill_agent import skill_agent
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.running import Graph, node

_LONGEST_EVENT = 2**26


class JobFailed(FatalError, RuntimeError):
    """The server hides an error's text from its client unless the error is of a built-in kind."""


class Job(TypedDict, total=False):
    tasks: Required[str]
    out: str
    preset: str
    settings: dict[str, Any]
    seed: int
    max_rollouts: int
    max_tokens: int
    concurrency: int
    sandbox: str
    judge: str


class SearchJob(Job, total=False):
    models: Required[list[str]]
    synthesizer: str
    judges: list[str]
    library: str


class OptimizeJob(Job, total=False):
    model: Required[str]
    optimizer: str
    skill: str


class Outcome(TypedDict, total=False):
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


def _job_graph(function: str, inputs: Any) -> Graph:
    """The job gets a process of its own: it writes to SQLite, and a server's event loop must not wait."""

    async def work(job: dict[str, Any]) -> Outcome:
        if missing := sorted(inputs.__required_keys__ - job.keys()):
            raise InputError(f"the input needs {' and '.join(missing)}")
        write = get_stream_writer()
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__name__}.job", function),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=_LONGEST_EVENT,
        )
        assert process.stdin and process.stdout
        try:
            arguments = {name: job[name] for name in inputs.__annotations__ if job.get(name) is not None}
            process.stdin.write(f"{json.dumps(arguments)}\n".encode())
            async for line in process.stdout:
                match event := json.loads(line):
                    case {"result": result}:
                        return {"result": result}
                    case {"error": error}:
                        raise JobFailed(error)
                write(event)
            raise JobFailed(f"{function} ended with status {await process.wait()}: see the server's log")
        finally:
            process.stdin.close()  # which cancels a job that is still running
            await process.communicate()

    builder = StateGraph(inputs, output_schema=Outcome).add_node(function, node(work))
    return builder.add_edge(START, function).compile(name=function)


csts = _job_graph("search", SearchJob)
skillopt = _job_graph("optimize", OptimizeJob)
