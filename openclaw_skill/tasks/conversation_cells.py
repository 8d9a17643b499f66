"""The cells of a row that describe a conversation, and the checks on what the agent did in it."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.cells import Row, as_json, as_text, parse_json, unpacked
from openclaw_skill.tasks.chats import ChatLine, read_chat
from openclaw_skill.tasks.environments import FinalState
from openclaw_skill.tasks.score import Verifier
from openclaw_skill.tasks.simulated_user import SimulatedUser
from openclaw_skill.tasks.task import Turn
from openclaw_skill.tasks.tool_calls import ToolCalls
from openclaw_skill.unspaced import UNSPACED

_FLAGS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)
_NAME = re.compile(rf"(?:(?![{UNSPACED}])[\w@.+'-])*(?: [A-Z][A-Za-z.'-]+){{0,2}}")
_STARTS_AS_CHAT = re.compile(r"""\s*\[\s*\{[^{]*["']role["']\s*:""")
_USER_KEYS = ("goal", "facts", "max_turns")


def plain(cell: object, field: str) -> Any:
    """With numbers as numbers. A table's cell that starts like JSON must be JSON."""
    if isinstance(value := unpacked(cell), str) and value.lstrip().startswith(("[", "{")):
        value = parse_json(value, f"its {field} cell")
    return json.loads(as_json(value))


def followups_in(cell: object) -> tuple[Turn, ...]:
    listed = unpacked(cell)
    turns = []
    for item in listed if isinstance(listed, list) else [cell]:
        match item:
            case str():
                turns.append(Turn(item.strip()))
            case {"prompt": str(prompt), "fresh": True}:
                turns.append(Turn(prompt.strip(), fresh=True))
            case {"prompt": str(prompt)} | {"role": "user", "content": str(prompt)}:
                turns.append(Turn(prompt.strip()))
            case _:
                raise InputError("each of its followups must be text, or an object with a prompt")
    return tuple(turns)


def earlier_chat(cell: object) -> list[ChatLine]:
    """Empty if it is not meant as messages. Broken ones must not pass for a passage of text."""
    lines = read_chat(_unwrapped(cell)) if cell else []
    if cell and not lines and _STARTS_AS_CHAT.match(as_text(cell)):
        raise InputError("its history is not a JSON list of messages that each have a role and content")
    return lines


def history_in(cell: object, lines: list[ChatLine]) -> list[dict[str, Any]]:
    """As OpenAI writes messages. `lines` are the same messages, read as a chat."""
    messages = []
    for item, line in zip(plain(_unwrapped(cell), "history"), lines, strict=True):
        pictures = [{"type": "image_url", "image_url": {"url": url}} for url in line.pictures]
        content = [*pictures, {"type": "text", "text": line.text}] if pictures else line.text
        calls = {key: item[key] for key in ("tool_calls", "tool_call_id") if item.get(key)}
        messages.append({"role": line.role, "content": content, **calls})
    return messages


def _unwrapped(cell: object) -> object:
    """Messages as LangChain's `messages_to_dict` and `dumpd` write them, or as pairs, become plain ones."""

    def message(item: object) -> object:
        match item:
            case {"type": str(kind), "data": dict(fields)} | {
                "lc": _,
                "kwargs": {"type": str(kind)} as fields,
            }:
                return {**fields, "type": kind}
            case ["user" | "human" | "assistant" | "ai" | "system" as role, str(text)]:
                return {"role": role, "content": text}
        return item

    return list(map(message, items)) if isinstance(items := unpacked(cell), list) else cell


def ignored_columns(rows: Iterable[Row], *, has_environment: bool = False) -> list[str]:
    """Many a file has an `environment` that means something else, or a `user` column of names or ids."""
    users = filter(None, (row.cells.get("user") for row in rows))
    has_goals = any(not (isinstance(user, str) and _NAME.fullmatch(user.strip())) for user in users)
    return [
        name for name, is_meant in {"environment": has_environment, "user": has_goals}.items() if not is_meant
    ]


def user_in(cell: object) -> SimulatedUser:
    if isinstance(user := plain(cell, "user"), str):
        return SimulatedUser(user.strip())
    if not isinstance(user, dict) or "goal" not in user or not user.keys() <= set(_USER_KEYS):
        raise InputError(f"its user must be a goal as text, or an object with {', '.join(_USER_KEYS)}")
    return SimulatedUser(**{key: value for key, value in user.items() if value is not None})


def interrupts_in(cell: object) -> list[object]:
    answers = plain(cell, "interrupts")
    if isinstance(answers, str) and answers.strip().lower() in ("true", "false"):  # a table has only text
        return [_FLAGS[answers.strip().lower()]]
    return answers if isinstance(answers, list) else [answers]


def action_checks(cells: Mapping[str, Any]) -> list[Verifier]:
    checks: list[Verifier] = []
    if cells.keys().isdisjoint(("tool_calls", "never", "in_order", "final_state")):
        return checks
    required, never = (_calls(cells.get(field, []), field) for field in ("tool_calls", "never"))
    if (in_order := _FLAGS.get(as_text(cells.get("in_order", False)).strip().lower())) is None:
        raise InputError("its in_order must be true or false")
    if required or never:
        checks.append(ToolCalls(required, never=never, in_order=in_order))
    if "final_state" in cells:
        checks.append(FinalState(plain(cells["final_state"], "final_state")))
    return checks


def needs_environment(row: Row, cells: Mapping[str, Any]) -> bool:
    is_about_tools = not cells.keys().isdisjoint(("tool_calls", "never", "interrupts"))
    return "final_state" in cells or (
        is_about_tools and isinstance(unpacked(row.cells.get("environment")), dict)
    )


def _calls(cell: object, field: str) -> Any:
    calls = plain(cell, field)
    return re.findall(r"[^\s,;|]+", calls) if isinstance(calls, str) else calls
