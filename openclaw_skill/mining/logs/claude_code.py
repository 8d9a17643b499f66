"""Claude Code's logs: `~/.claude/projects/*/*.jsonl`."""

import re
from typing import Any

from openclaw_skill.mining.conversation import LoggedCall, Minutes, text_in
from openclaw_skill.mining.logs.format import LogFormat, UnknownRecord, refuse_newer
from openclaw_skill.rollouts import Json

_BOOKKEEPING = re.compile(
    r"attachment|system|summary|progress|mode|permission-mode|tag|pr-link|queue-operation|last-prompt"
    r"|tools-used|call-started|cost-state|atis-latch|api-request.*|file-history-.*|agent-.*|.*-title"
)
_NOT_THE_USER = ("isSidechain", "isMeta", "isSynthetic", "isCompactSummary", "isApiErrorMessage")
_INJECTED = re.compile(
    r"<(system-reminder|local-command-\w+|command-message|task-notification|ide_\w+|bash-\w+)>.*?</\1>"
    r"|\[Request interrupted by user[^]]*\]|</?command-(?:name|args)>",
    re.DOTALL,
)
_LINE_NUMBER = re.compile(r"^ *\d+[\t→]", re.MULTILINE)


def _read(record: Json, minutes: Minutes) -> None:
    kind = record["type"]
    if kind not in ("user", "assistant"):
        if not _BOOKKEEPING.fullmatch(kind):
            raise UnknownRecord
        return
    refuse_newer(record.get("version"), 2)
    if any(map(record.get, _NOT_THE_USER)) or record["message"].get("model") == "<synthetic>":
        return
    minutes.folder = minutes.folder or record.get("cwd", "")
    content = record["message"]["content"]
    blocks = [] if isinstance(content, str) else content
    if kind == "assistant":
        minutes.replied(text_in(content))
        for call in (block for block in blocks if block["type"] == "tool_use"):
            minutes.called(call["id"], *_as_ours(call["name"], call["input"], record.get("cwd")))
    elif results := [block for block in blocks if block["type"] == "tool_result"]:
        for result in results:
            text, failed = text_in(result.get("content")), bool(result.get("is_error"))
            _add_details(minutes.returned(result["tool_use_id"], text, failed), record.get("toolUseResult"))
    else:
        minutes.said(_INJECTED.sub("", text_in(content)), record.get("timestamp"))


def _as_ours(name: str, args: Json, folder: str | None) -> tuple[str, Json]:
    match name, args:
        case "Bash", {"command": command}:
            return "exec", {"command": command, "workdir": folder}
        case "Read", {"file_path": path}:
            return "read", {"path": path, "offset": args.get("offset")}
        case "Write", {"file_path": path, "content": content}:
            return "write", {"path": path, "content": content}
        case "Edit" | "MultiEdit", {"file_path": path}:
            edits = [
                {"oldText": edit["old_string"], "newText": edit["new_string"], "all": edit.get("replace_all")}
                for edit in args.get("edits") or [args]
            ]
            return "edit", {"path": path, "edits": edits}
    return name, args


def _add_details(action: LoggedCall, details: Any) -> None:
    match action.name, details:
        case "read", {"file": {"content": str(content)}}:
            action.result = content
        case "read", _:
            action.result = _LINE_NUMBER.sub("", _INJECTED.sub("", action.result))
        case "edit" | "write", {"originalFile": str(original)}:
            action.original = original
            match action.args.get("edits"):
                case [{"all": True, "oldText": old, "newText": new}]:  # which our `edit` does not do
                    action.name = "write"
                    action.args = {"path": action.args["path"], "content": original.replace(old, new)}


CLAUDE_CODE = LogFormat("claude-code", lambda record: "sessionId" in record and "type" in record, _read)
