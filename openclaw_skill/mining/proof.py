"""Shows that a row's check works, by playing known solutions to it as rollouts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from openclaw_skill.agents import Agent, Episode
from openclaw_skill.errors import InputError, Unscorable
from openclaw_skill.graphs.method import Job
from openclaw_skill.mining.task_file import task_of
from openclaw_skill.rollouts import Json, Request, Rollout
from openclaw_skill.skills import Skill
from openclaw_skill.tasks import Task
from openclaw_skill.tools import sandbox_tools

REPLAYED = ("exec", "write", "edit", "apply_patch")
_MOST_FOR_NO_WORK = 0.5  # a rubric may give marks for what an attempt leaves out
_BY_PRODUCTS = {"__pycache__", ".git", ".pytest_cache", "node_modules", ".cache"}


class Unproven(Exception):
    """Why there is no task. `reason` is one of a few phrases, by which the report counts."""

    def __init__(self, reason: str, detail: str = "", *, final: bool = True) -> None:
        self.reason, self.detail = reason, detail
        self.final = final  # otherwise the same attempt may succeed another time


@dataclass
class Playback(Agent):
    """Makes fixed calls and gives a fixed reply. It has no model."""

    calls: Sequence[tuple[str, Json]] = ()
    reply: str = ""
    needs_sandbox: bool = False  # whatever the task needs
    name: str = "playback"

    @property
    def identity(self) -> object:
        return self.calls, self.reply

    async def run(self, episode: Episode) -> None:
        own = sandbox_tools(episode.sandbox, REPLAYED) if episode.sandbox else ()
        tools = {tool.name: tool for tool in (*episode.tools, *own)}
        async for _ in episode.requests():
            for number, (name, args) in enumerate(self.calls):
                call: Any = {"name": name, "args": args, "id": f"call{number}", "type": "tool_call"}
                result = await tools[name].ainvoke(call)
                if (result.artifact or {}).get("exitCode"):
                    result.status = "error"
                episode.messages += [AIMessage("", tool_calls=[call]), result]
            episode.messages.append(AIMessage(self.reply))


@dataclass(frozen=True)
class Effect:
    """What a playback did."""

    rollout: Rollout
    results: Sequence[ToolMessage]
    files: Mapping[str, bytes] = field(default_factory=dict)


def valid_task(row: Json) -> Task:
    try:
        return task_of(row)
    except InputError as error:
        raise Unproven("it is not a valid task", str(error)) from None


async def play(job: Job[Any], task: Task, playback: Playback, skills: Sequence[Skill] = ()) -> Effect:
    store = job.run.store
    (rollout,) = await job.rollouts([Request(task, playback, skills, keep=True)])
    if rollout.score is None:
        if "the task's setup failed" in str(rollout.error):
            raise Unproven("its setup fails", str(rollout.error))
        raise Unscorable(rollout.error)
    files = store.snapshot(rollout.snapshot).files() if rollout.snapshot else {}
    results = [message for message in store.messages(rollout.key) if isinstance(message, ToolMessage)]
    work = {path: data for path, data in files.items() if _BY_PRODUCTS.isdisjoint(path.split("/"))}
    return Effect(rollout, results, work)


async def prove(
    job: Job[Any],
    row: Json,
    good: Playback,
    rejected: Playback | None = None,
    *,
    skills: Sequence[Skill] = (),
    filler: str = "Done.",
) -> None:
    """Raises `Unproven` unless `good` passes, and these fail: nothing, `rejected`, and a sham of `good`.

    The sham has `filler` as its reply, and in each file that `good` changes.
    """
    task = valid_task(row)
    solved = await play(job, task, good, skills)
    if solved.rollout.score != 1:
        errors = [f"The solution printed: {one.text}" for one in solved.results if one.status == "error"]
        detail = "\n".join([*errors[-1:], f"The check said: {solved.rollout.feedback or 'nothing'}"])
        raise Unproven("the good solution fails its check", detail)
    idle = await play(job, task, Playback())
    if (idle.rollout.score or 0) > _MOST_FOR_NO_WORK:
        raise Unproven("doing nothing passes its check")
    if rejected and (await play(job, task, rejected)).rollout.score == 1:
        raise Unproven("the known bad attempt passes its check")
    sham = [("write", {"path": path, "content": filler}) for path in changed(idle.files, solved.files)]
    if ((await play(job, task, Playback(sham, filler))).rollout.score or 0) > _MOST_FOR_NO_WORK:
        raise Unproven("a sham passes its check", f"The sham put this in its reply and files: {filler}")


def changed(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> Iterable[str]:
    return sorted(path for path, data in after.items() if before.get(path) != data)
