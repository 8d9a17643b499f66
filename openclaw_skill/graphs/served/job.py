"""One served job: its arguments come as a line of JSON, and its events and result go out as more lines."""

import asyncio
import contextlib
import json
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, TextIO

from langgraph.func import entrypoint
from langgraph.types import StreamMode

from openclaw_skill.errors import OpenClawSkillError
from openclaw_skill.graphs.csts import asearch
from openclaw_skill.graphs.skillopt import aoptimize
from openclaw_skill.rollouts import Json
from openclaw_skill.rollouts.observer import Observer

_FUNCTIONS: dict[str, Any] = {"search": asearch, "optimize": aoptimize}
_STEP_MODES: Sequence[StreamMode] = ("updates", "values", "tasks", "debug")


class Events(Observer):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def send(self, event: str, data: object) -> None:
        print(json.dumps([event, data], default=str), file=self._stream, flush=True)

    def recorded(self, kind: str, record_id: str, data: Json) -> None:
        self.send("custom", {"kind": kind, "id": record_id, "data": data})

    def said(self, text: str) -> None:
        self.send("custom", {"kind": "progress", "text": text})


async def perform(function: str, arguments: Json, modes: Sequence[str], events: Events) -> None:
    """The job runs inside a graph, so that the one which the runner drives is streamed as a subgraph."""
    results = []

    @entrypoint()
    async def job(given: Json) -> None:
        results.append(
            await _FUNCTIONS[function](**given, checkpointer=False, progress=False, observers=[events])
        )

    wanted = [mode for mode in _STEP_MODES if mode in modes]
    async for path, mode, data in job.astream(arguments, stream_mode=wanted, subgraphs=True):
        if path:
            events.send("|".join([mode, *path[1:]]), data)
    events.send("result", results[0].to_json())


async def main(function: str, modes: Sequence[str], events: Events) -> None:
    job = asyncio.ensure_future(perform(function, json.loads(sys.stdin.readline()), modes, events))
    loop = asyncio.get_running_loop()

    def cancel_when_abandoned() -> None:
        """Input ends when the run is cancelled or the server dies. Nobody should pay for the rest."""
        os.read(sys.stdin.fileno(), 1)
        with contextlib.suppress(RuntimeError):  # the loop is closed: the job ended first
            loop.call_soon_threadsafe(job.cancel)

    threading.Thread(target=cancel_when_abandoned, daemon=True).start()
    with contextlib.suppress(asyncio.CancelledError):
        try:
            await job
        except OpenClawSkillError as error:
            events.send("error", str(error))


if __name__ == "__main__":
    channel = Events(sys.stdout)
    with contextlib.redirect_stdout(sys.stderr):
        asyncio.run(main(sys.argv[1], sys.argv[2:], channel))
