"""Runs job.py in a process of its own, whose steps join the caller's stream.

A run writes to SQLite and to files, which the dev server refuses on every event loop of its process.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Sequence
from types import SimpleNamespace
from typing import Any

from langgraph.config import get_config, get_stream_writer
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk.schema import StreamPart

from openclaw_skill.errors import FatalError
from openclaw_skill.rollouts import Json

_LONGEST_EVENT = 2**26


class JobFailed(FatalError, RuntimeError):
    """The server hides an error's text from its client unless the error is of a built-in kind."""


async def in_own_process(function: str, arguments: Json) -> Json:
    """`RemoteGraph` passes on the steps of a graph that runs elsewhere. Its client here is a pipe."""
    pipe: Any = SimpleNamespace(runs=SimpleNamespace(stream=_stream))
    return dict(await RemoteGraph(function, client=pipe).ainvoke(arguments, get_config()))


async def _stream(
    *, assistant_id: str, input: Json, stream_mode: Sequence[str], stream_subgraphs: bool, **_: object
) -> AsyncIterator[StreamPart]:
    write, modes = get_stream_writer(), stream_mode if stream_subgraphs else ()
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.job", assistant_id, *modes),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=_LONGEST_EVENT,
    )
    assert process.stdin and process.stdout
    try:
        process.stdin.write(f"{json.dumps(input)}\n".encode())
        async for line in process.stdout:
            match json.loads(line):
                case "error", text:
                    raise JobFailed(text)
                case "result", result:
                    yield StreamPart("values", {"result": result})
                    return
                case "custom", data:
                    write(data)
                case event, data:
                    yield StreamPart(event, data)
        raise JobFailed(f"{assistant_id} ended with status {await process.wait()}: see the server's log")
    finally:
        process.stdin.close()  # which cancels a job that is still running
        await process.communicate()
