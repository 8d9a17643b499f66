"""Codex's logs: `~/.codex/sessions/YYYY/MM/DD/rollout-*.jsonl`."""

import json
import re
import shlex

from openclaw_skill.mining.conversation import Minutes, text_in
from openclaw_skill.mining.logs.format import LogFormat, UnknownRecord, refuse_newer
from openclaw_skill.rollouts import Json

_BOOKKEEPING = ("event_msg", "turn_context", "world_state", "token_usage_record", "compacted")
_UNSPOKEN = ("reasoning", "compaction", "ghost_snapshot", "web_search_call")
_INJECTED = re.compile(r"\s*(?:# AGENTS\.md instructions|<(\w+_\w+|skill)\b[^>]*>.*</\1>\s*\Z)", re.DOTALL)
_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Process|Exit code|Original token|Total output).*\n)+Output:\n"
)
_FAILURE = re.compile(r"(?:exited with code|Exit code:) -?[1-9]")
_PATCH = re.compile(r"\s*apply_patch\b.*?(\*\*\* Begin Patch.*\*\*\* End Patch)", re.DOTALL)


def _read(record: Json, minutes: Minutes) -> None:
    if record["type"] in _BOOKKEEPING:
        return
    item = record.get("payload", {})
    match record["type"], item.get("type"):
        case "session_meta", _:
            refuse_newer(item.get("cli_version"), 0)
            minutes.folder = item.get("cwd", "")
        case "response_item", "message" if item["role"] == "user":
            typed = [block for block in item["content"] if not _INJECTED.match(block.get("text", ""))]
            minutes.said(text_in(typed), record.get("timestamp"))
        case "response_item", "message":
            if item["role"] == "assistant":
                minutes.replied(text_in(item["content"]))
        case "response_item", "function_call":
            minutes.called(item["call_id"], *_as_ours(item["name"], json.loads(item["arguments"])))
        case "response_item", "custom_tool_call":
            minutes.called(item["call_id"], item["name"], {"input": item["input"]})
        case "response_item", "function_call_output" | "custom_tool_call_output":
            minutes.returned(item["call_id"], *_result(text_in(item["output"])))
        case _, kind if kind not in _UNSPOKEN:
            raise UnknownRecord


def _as_ours(name: str, args: Json) -> tuple[str, Json]:
    if name not in ("exec_command", "shell", "shell_command"):
        return name, args
    match args.get("cmd") or args["command"]:
        case str(command) | [_, "-lc" | "-c", command]:
            pass
        case words:
            command = shlex.join(words)
    if patch := _PATCH.match(command):
        return "apply_patch", {"input": patch[1]}
    return "exec", {"command": command, "workdir": args.get("workdir")}


def _result(text: str) -> tuple[str, bool]:
    if text.startswith('{"output":'):
        wrapped = json.loads(text)
        return str(wrapped["output"]), bool(wrapped.get("metadata", {}).get("exit_code"))
    failed = text.startswith(("apply_patch verification failed", "aborted"))
    while header := _HEADER.match(text):
        failed, text = failed or bool(_FAILURE.search(header[0])), text[header.end() :]
    return text, failed


def _recognises(record: Json) -> bool:
    """A sub-agent's log is not one, since its requests come from the agent."""
    match record:
        case {"payload": {"source": {"subagent": _}}}:
            return False
    return record.get("type") == "session_meta"


CODEX = LogFormat("codex", _recognises, _read)
