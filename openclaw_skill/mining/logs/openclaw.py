"""OpenClaw's logs under `~/.openclaw/agents`: a database for each agent, or in older releases JSONL files."""

import re

from openclaw_skill.mining.conversation import Minutes, text_in
from openclaw_skill.mining.logs.format import LogFormat, UnknownRecord, refuse_newer
from openclaw_skill.rollouts import Json

_BOOKKEEPING = re.compile(r"custom.*|.*_change|compaction|branch_summary|label|session_info")
# What the gateway puts before a message from a chat channel: who sent it, and when.
_ENVELOPE = re.compile(
    r"\A(?:[^\n]*\(untrusted[^\n]*\):\n```json\n.*?```\s*)*(?:\[\w{3} \d{4}-\d\d-\d\d [^]]*\] )?", re.DOTALL
)
_MORE_LINES = re.compile(r"\n\n\[[^\n]*Use offset=\d+ to continue[^\n]*\Z")


def _read(record: Json, minutes: Minutes) -> None:
    if record["type"] == "session":
        refuse_newer(record.get("version"), 4)
        minutes.folder = record.get("cwd", "")
    elif record["type"] == "message":
        _read_message(record["message"], record.get("timestamp"), minutes)
    elif not _BOOKKEEPING.fullmatch(record["type"]):
        raise UnknownRecord


def _read_message(message: Json, time: object, minutes: Minutes) -> None:
    content = message.get("content") or ""
    text = text_in(content)
    match message["role"]:
        case "user":
            minutes.said(_ENVELOPE.sub("", text), time)
        case "assistant":
            minutes.replied(text)
            for block in () if isinstance(content, str) else content:
                if block["type"] == "toolCall":
                    minutes.called(block["id"], block["name"], block["arguments"])
        case "toolResult":
            details = message.get("details") or {}
            failed = message.get("isError") or details.get("exitCode") or details.get("status") == "error"
            action = minutes.returned(message["toolCallId"], text, bool(failed))
            if action.name == "read":
                action.result = _MORE_LINES.sub("", text)
        case _:
            raise UnknownRecord


OPENCLAW = LogFormat("openclaw", lambda record: record.get("type") == "session" and "id" in record, _read)
