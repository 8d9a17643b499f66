"""One served job: its arguments come as a line of JSON, and its events and result go out as more lines."""

import asyncio
import contextlib
import json
import os
import sys
import threading
from typing import Any, TextIO

from openclaw_skill.errors import OpenClawSkillError
from openclaw_skill.graphs.csts import asearch
from openclaw_skill.graphs.skillopt import aoptimize
from openclaw_skill.rollouts import Json
from openclaw_skill.rollouts.observer import Observer

_FUNCTIONS: dict[str, Any] = {"search": asearch, "optimize": aoptimize}


class Events(Observer):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def send(self, **event: object) -> None:
        print(json.dumps(event), file=self._stream, flush=True)

    def recorded(self, kind: str, record_id: str, data: Json) -> None:
        self.send(kind=kind, id=record_id, data=data)

    def said(self, text: str) -> None:
        self.send(kind="progress", text=text)


async def main(function: str, events: Events) -> None:
    arguments = json.loads(sys.stdin.readline())
    job = asyncio.ensure_future(_FUNCTIONS[function](**arguments, observers=[events]))
    loop = asyncio.get_running_loop()

    def cancel_when_abandoned() -> None:
        """Input ends when the run is cancelled or the server dies. Nobody should pay for the rest."""
        os.read(sys.stdin.fileno(), 1)
        with contextlib.suppress(RuntimeError):  # the loop is closed: the job ended first
            loop.call_soon_threadsafe(job.cancel)

    threading.Thread(target=cancel_when_abandoned, daemon=True).start()
    with contextlib.suppress(asyncio.CancelledError):
        try:
            events.send(result=(await job).to_json())
        except OpenClawSkillError as error:
            events.send(error=str(error))


if __name__ == "__main__":
    channel = Events(sys.stdout)
    with contextlib.redirect_stdout(sys.stderr):
        asyncio.run(main(sys.argv[1], channel))
