"""Each rollout as a trace of its own, since one trace cannot hold a whole search."""

import asyncio
import functools
import logging
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import convert_to_openai_messages
from langsmith import RunTree, get_current_run_tree, get_tracing_context, tracing_context
from langsmith.utils import tracing_is_enabled

from openclaw_skill.redaction import describe
from openclaw_skill.rollouts.execution import Outcome, Work
from openclaw_skill.rollouts.rollout import Request, Rollout
from openclaw_skill.rollouts.store import Json, RunStore
from openclaw_skill.rollouts.tracing.client import Redacting, applications_client, new_client
from openclaw_skill.rollouts.tracing.decisions import decisions
from openclaw_skill.rollouts.tracing.experiments import upload_experiment
from openclaw_skill.rollouts.tracing.outbox import Outbox

logger = logging.getLogger(__name__)

JOB = "openclaw_skill_job"  # in the metadata of every trace that a run makes
_TAGGED = ("run", "task", "subtask", "model", "role", "split")
_FLUSH_SECONDS = 3
_FEEDBACK_SENDERS = 4  # feedback that leaves a trace's retention alone takes a request each
_EXPERIMENTS = "OPENCLAW_SKILL_EXPERIMENTS"  # LangSmith keeps their rows in its dearer tier


@dataclass(frozen=True)
class TraceOrigin:
    """Where work was asked for. It is noted at once, as the step may end before the work starts."""

    client: Any
    destination: Json  # the project, as `RunTree` takes it
    link: Json


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("Could not trace a step (%s). The run goes on.", describe(error))


class Tracer:
    """With tracing off it does nothing, and makes no client."""

    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._uploads, self._outbox = Outbox(), Outbox(_FEEDBACK_SENDERS)
        self._client: Any = None
        self._trace_ids: dict[str, str] = {}

    def step(self) -> TraceOrigin | None:
        if tracing_is_enabled() is not True:
            return None
        context = get_tracing_context()
        if parent := context["parent"]:
            name = parent.metadata.get("langgraph_node", parent.name)
            link = {"step": name, "step_run_id": str(parent.id), "step_trace_id": str(parent.trace_id)}
            destination = {"session_name": parent.session_name, "address": parent.address}
        else:
            link, destination = {}, {"session_name": context["project_name"], "address": context["address"]}
        # The application's own client comes first: it may have been told what to hide.
        given = (parent and parent.ls_client) or context["client"] or self._client or applications_client()
        client = given or new_client()
        self._client = client if isinstance(client, Redacting) else Redacting(client)
        return TraceOrigin(self._client, {key: value for key, value in destination.items() if value}, link)

    def scope(self) -> AbstractContextManager[None]:
        """Inside it, graphs are traced through the same client as their rollouts."""
        if (step := self.step()) is None:
            return nullcontext()
        context = get_tracing_context()
        metadata = {**(context["metadata"] or {}), "run": self._store.folder.name}
        return tracing_context(**{**context, "client": step.client, "metadata": metadata})

    async def rollout(
        self, step: TraceOrigin | None, perform: Callable[[Work], Awaitable[Outcome]], work: Work
    ) -> Outcome:
        if step is None:
            return await perform(work)
        labels = self._labels(work.request, work.key)
        tags = [f"{name}:{labels[name]}" for name in _TAGGED if labels.get(name)]
        trace = RunTree(
            name="rollout",
            inputs={"question": work.request.task.prompt},
            tags=[*tags, *(f"skill:{skill}" for skill in labels["skills"])],
            extra={"metadata": labels | step.link},
            ls_client=step.client,
            **step.destination,
        )
        self._trace_ids[work.key] = str(trace.id)
        with _harmless():
            trace.post()
        try:
            with tracing_context(parent=trace, client=step.client, replicas=trace.replicas):
                outcome = await perform(work)
        except BaseException as error:
            with _harmless():
                trace.end(error=describe(error))
                trace.patch()
            raise
        with _harmless():
            rollout, messages = outcome.rollout, convert_to_openai_messages(outcome.messages)
            trace.end(outputs={"answer": rollout.answer, "messages": messages}, error=rollout.error)
            trace.patch()
            self._score(trace, rollout)
        return outcome

    def decision(self, kind: str, record_id: str, data: Json) -> None:
        """A decision appears under the step that made it, with its figures as feedback."""
        if tracing_is_enabled() is not True or (parent := get_current_run_tree()) is None:
            return
        with _harmless():
            for name, details, feedback in decisions(kind, record_id, data):
                child = parent.create_child(name, outputs=details)
                child.end()
                child.post()
                for key, score, comment in feedback:
                    self._outbox.feedback(child, key, score, comment)

    def experiment(self, requests: Sequence[Request], rollouts: Sequence[Rollout]) -> None:
        """One experiment for each agent. Those over the same tasks can be compared."""
        if (step := self.step()) is None or os.environ.get(_EXPERIMENTS, "").lower() in ("false", "0"):
            return
        jobs = self._store.jobs()
        tasks_name = next((job.config.get("tasks") for job in jobs if job.id == self._store.job_id), None)
        for agent in dict.fromkeys(rollout.agent for rollout in rollouts):
            rows = [
                (request.task, rollout, self._labels(request, rollout.key))
                for request, rollout in zip(requests, rollouts, strict=True)
                if rollout.agent == agent
            ]
            skills = sorted({skill for _, _, labels in rows for skill in labels["skills"]})
            arm = skills[0] if len(skills) == 1 else f"{len(skills) or 'no'} skills"
            metadata = {"run": self._store.folder.name, "model": agent, "skills": skills}
            arguments = step.client, f"{agent} with {arm}", metadata, str(tasks_name or "tasks"), rows
            self._uploads.put(functools.partial(upload_experiment, *arguments, self._score))

    async def aclose(self) -> None:
        if self._client is not None:
            await asyncio.to_thread(self._uploads.wait)
            await asyncio.to_thread(self._outbox.wait)
            await asyncio.to_thread(self._client.flush, _FLUSH_SECONDS)
            self._client = None  # the SDK's threads end with its last reference

    def _labels(self, request: Request, key: str) -> Json:
        return {
            "role": "target",
            **request.tags,
            JOB: self._store.job_id,
            "run": self._store.folder.name,
            "task": request.task.id,
            "model": request.agent.name,
            "skills": [f"{skill.name}@{skill.version}" for skill in request.skills],
            "repeat": request.repeat,
            "rollout": key,
            **({"rollout_trace_id": self._trace_ids[key]} if key in self._trace_ids else {}),
        }

    def _score(self, run: RunTree, rollout: Rollout) -> None:
        self._outbox.feedback(run, "reward", rollout.score, rollout.feedback)
        for criterion, value in rollout.details.items():
            if criterion != "reward":
                self._outbox.feedback(run, criterion, value)
