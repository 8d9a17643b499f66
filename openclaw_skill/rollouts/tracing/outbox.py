"""Calls to LangSmith that wait for an answer, made on threads of their own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from langsmith import RunTree
from langsmith.utils import LangSmithNotFoundError

from openclaw_skill.redaction import describe, redact
from openclaw_skill.rollouts.tracing.client import PAUSED

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 10  # for one call
_LONGEST_WAIT_SECONDS = 60
_TRIES_TO_FIND = 4


class Outbox:
    """With one sender, calls are made in order."""

    def __init__(self, senders: int = 1) -> None:
        self._calls: deque[Callable[[], object]] = deque()
        self._senders, self._most_senders = 0, senders
        self._changed, self._looking_up = threading.Condition(), threading.Lock()
        self._project_ids: dict[str, UUID] = {}
        self._warned = False

    def put(self, call: Callable[[], object]) -> None:
        with self._changed:
            self._calls.append(call)
            if self._senders < self._most_senders:
                self._senders += 1
                threading.Thread(target=self._send, name="openclaw-skill-langsmith", daemon=True).start()

    def feedback(self, run: RunTree, key: str, score: float | None, comment: str = "") -> None:
        if score is None:
            return
        client, address, project = run.client, run.address, run.session_name or ""
        target: Any = {"run_id": run.id, "trace_id": run.trace_id, "start_time": run.start_time}
        words: Any = {"key": redact(key), "comment": redact(comment) or None}

        def send() -> None:
            where: Any = {"address": address} if address else {"session_id": self._id_of(client, project)}
            # By default, feedback moves its trace to a dearer tier of retention.
            create = partial(client.create_feedback, score=score, extend_trace_retention=False)
            try:
                create(**words, **target, **where, stop_after_attempt=1)
            except LangSmithNotFoundError:  # the trace is still on its way
                create(**words, **target, **where, stop_after_attempt=_TRIES_TO_FIND)

        self.put(send)

    def wait(self) -> None:
        """Until all is sent, or LangSmith stops answering."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        with self._changed:
            while self._senders and time.monotonic() < deadline and self._changed.wait(_PATIENCE_SECONDS):
                pass

    def _send(self) -> None:
        while call := self._next():
            try:
                call()
            except Exception as error:
                if PAUSED not in str(error) and not self._warned:
                    self._warned = True
                    logger.warning("LangSmith refused a call (%s). The run goes on.", describe(error))

    def _next(self) -> Callable[[], object] | None:
        with self._changed:
            self._changed.notify_all()
            if self._calls:
                return self._calls.popleft()
            self._senders -= 1
            return None

    def _id_of(self, client: Any, project: str) -> UUID:
        with self._looking_up:
            if project not in self._project_ids:
                try:
                    found = client.read_project(project_name=project)
                except LangSmithNotFoundError:  # its first traces are still on their way
                    found = client.create_project(project, upsert=True)
                self._project_ids[project] = found.id
            return self._project_ids[project]
