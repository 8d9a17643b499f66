"""`cron` and `message`. Nothing is scheduled or sent: calls are recorded in the workspace, for verifiers."""

import json
from typing import Any, Literal, TypeVar

from langchain_core.tools import ToolException
from pydantic import BaseModel, Field, ValidationError

from openclaw_skill.tools.base import ToolUse, Workbench, clip

CRON_FILE = ".openclaw/cron/jobs.json"
MESSAGES_FILE = ".openclaw/messages.json"
Record = TypeVar("Record", bound=BaseModel)


class Schedule(BaseModel, extra="allow"):
    version: Literal[1] = 1
    added: int = 0
    jobs: list[dict[str, Any]] = []
    runs: list[dict[str, Any]] = []
    wakes: list[dict[str, Any]] = []


class SentMessages(BaseModel, extra="allow"):
    version: Literal[1] = 1
    messages: list[dict[str, Any]] = []


class Cron(ToolUse):
    """Manage scheduled jobs and reminders.
    A job is {name, schedule, payload, sessionTarget, delivery, enabled}.
    Its schedule is {kind: "at", at: ISO time}, {kind: "every", everyMs} or {kind: "cron", expr, tz}.
    Its payload is {kind: "systemEvent", text} or {kind: "agentTurn", message}."""

    name = "cron"
    action: Literal["status", "list", "get", "add", "update", "remove", "run", "runs", "wake"]
    job_id: str = ""
    job: dict[str, Any] = Field(default_factory=dict, description="For add")
    patch: dict[str, Any] = Field(default_factory=dict, description="The fields to change, for update")
    text: str = Field("", description="For wake")
    mode: Literal["now", "next-heartbeat"] = "next-heartbeat"

    async def run(self, bench: Workbench) -> str:
        real = await bench.locate(CRON_FILE)
        schedule = await _load(bench, real, Schedule)
        reply = self._apply(schedule)
        if self.action not in ("status", "list", "get", "runs"):
            await bench.save(real, _json(schedule))
        return clip(json.dumps(reply, ensure_ascii=False))

    def _apply(self, schedule: Schedule) -> object:
        match self.action:
            case "status":
                return {"enabled": True, "jobs": len(schedule.jobs)}
            case "list":
                return {"jobs": schedule.jobs}
            case "wake":
                if not self.text:
                    raise ToolException("wake needs text")
                schedule.wakes.append({"text": self.text, "mode": self.mode})
                return {"ok": True}
            case "add":
                schedule.added += 1
                while any(job.get("id") == f"job-{schedule.added}" for job in schedule.jobs):
                    schedule.added += 1
                schedule.jobs.append(_checked({"enabled": True, **self.job, "id": f"job-{schedule.added}"}))
                return schedule.jobs[-1]
        job = next((job for job in schedule.jobs if job.get("id") == self.job_id), None)
        if job is None:
            raise ToolException(f"There is no job with the jobId {self.job_id!r}; the action list shows them")
        match self.action:
            case "update":
                job.update(_checked({**job, **self.job, **self.patch, "id": self.job_id}))
            case "remove":
                schedule.jobs.remove(job)
                return {"removed": self.job_id}
            case "run":
                schedule.runs.append({"jobId": self.job_id, "status": "queued"})
                return schedule.runs[-1]
            case "runs":
                return {"runs": [run for run in schedule.runs if run.get("jobId") == self.job_id]}
        return job


def _checked(job: dict[str, Any]) -> dict[str, Any]:
    kinds = {
        "schedule": {"at": "at", "every": "everyMs", "cron": "expr"},
        "payload": {"systemEvent": "text", "agentTurn": "message"},
    }
    for part, needs in kinds.items():
        given = job.get(part)
        if not isinstance(given, dict) or not given.get(needs.get(str(given.get("kind")))):
            forms = " or ".join(f'{{kind: "{kind}", {key}}}' for kind, key in needs.items())
            raise ToolException(f"job.{part} must be {forms}")
    return job


class Message(ToolUse):
    """Send a message to a person or a channel."""

    name = "message"
    action: Literal["send", "broadcast"]
    channel: str = Field("", description="Such as slack, telegram or email")
    target: str = Field("", description="Recipient, for send")
    targets: list[str] = Field(default_factory=list, description="Recipients, for broadcast")
    message: str = ""
    media: str = Field("", description="Path or URL of an attachment")
    reply_to: str = ""
    thread_id: str = ""
    dry_run: bool = False

    async def run(self, bench: Workbench) -> str:
        if not (self.message or self.media):
            raise ToolException("Give a message or media to send")
        if self.action == "broadcast" and not self.targets:
            raise ToolException("broadcast needs targets")
        if self.dry_run:
            return json.dumps({"ok": True, "dryRun": True})
        real = await bench.locate(MESSAGES_FILE)
        outbox = await _load(bench, real, SentMessages)
        identifier = f"message-{len(outbox.messages) + 1}"
        outbox.messages.append({"id": identifier, **self.model_dump(by_alias=True, exclude_defaults=True)})
        await bench.save(real, _json(outbox))
        return json.dumps({"ok": True, "messageId": identifier})


async def _load(bench: Workbench, real: str, kind: type[Record]) -> Record:
    try:
        return kind.model_validate_json(await bench.load(real))
    except FileNotFoundError:
        return kind()
    except ValidationError as error:
        raise ToolException(f"{real} is damaged; mend or delete it") from error


def _json(record: BaseModel) -> str:
    return json.dumps(record.model_dump(), indent=2, ensure_ascii=False) + "\n"
