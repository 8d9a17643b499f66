"""Each family's own syntax for calls and thoughts, and what its chat template leaves to the caller."""

import json
import re
from collections.abc import Iterator
from typing import Any, ClassVar

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

from openclaw_skill.models.local.replies import read_json_calls
from openclaw_skill.models.local.syntax import ChatSyntax, ChatTurn, Guide, ReplyContext, Template


class Native(ChatSyntax):
    native = True
    guide: Guide | None = None


class Qwen3(Native):
    sign = r'<tool_call>\n\{"name": "probe'

    def write(self, turns: list[ChatTurn], template: Template) -> str:
        # Qwen3 drops an empty thought from a past turn, and the prompt would then not extend the last.
        unthought = {"reasoning_content": "" if template.thinking else "\n"}
        return template([unthought | turn for turn in turns])


class Qwen35(Qwen3):
    sign = r"<tool_call>\n<function=probe"
    head = "<function=NAME>\n"


class SmolLM3(Native):
    """Its template drops the calls, and closes the system turn only if there are tools."""

    sign = r"(?s)Reasoning Mode: /.*<tools>"
    guide = ChatSyntax.guide

    def write(self, turns: list[ChatTurn], template: Template) -> str:
        def inline(turn: ChatTurn) -> ChatTurn:
            calls = [f"<tool_call>\n{call}\n</tool_call>" for call in _as_json(turn)]
            text = "\n".join(filter(None, [turn["content"], *calls]))
            if turn is turns[-1] and (thought := turn.get("reasoning_content")):
                text = f"<think>\n{thought}\n</think>\n{text}"
            return turn | {"content": text}

        text = template([inline(turn) for turn in turns])
        return re.sub(r"(?<!\A)(?<!<\|im_end\|>\n)(?=<\|im_start\|>)", "<|im_end|>\n", text, count=1)


class Granite(Native):
    """Its template drops the calls, and says how to call or think only if there is no system message."""

    sign = r"<\|start_of_role\|>(available_)?tools<\|end_of_role\|>"
    opening = "<|tool_call|>"
    guide = Guide(opening, '"[" call ("}, " call)* "}]"')

    def variables(self, thinking: bool) -> dict[str, object]:
        return {"thinking": thinking}

    def write(self, turns: list[ChatTurn], template: Template) -> str:
        def inline(turn: ChatTurn) -> ChatTurn:
            calls = ", ".join(_as_json(turn))
            text = turn["content"] + (f"{self.opening}[{calls}]" if calls else "")
            if turn is turns[-1] and (thought := turn.get("reasoning_content")):
                text = f"<think>{thought}</think><response>{text}</response>"
            return turn | {"content": text}

        written = [inline(turn) for turn in turns]
        if turns[0]["role"] == "system" and (template.tools or template.thinking):
            own = re.search(r"(?s)>system<\|end_of_role\|>(.*?)<\|end_of_text\|>", template(_GREETING))
            written[0]["content"] = f"{own[1]}\n\n{turns[0]['content']}" if own else turns[0]["content"]
        return template(written)

    def settled(self, text: str, opens_thought: bool) -> str:
        return "" if text.startswith("<") else text

    def split(self, text: str, opens_thought: bool) -> tuple[str, str]:
        thought, rest = super().split(text, opens_thought)
        if rest.startswith("<response>"):
            rest = rest.removeprefix("<response>").rstrip().removesuffix("</response>").strip()
        return thought, rest

    def calls(self, text: str, context: ReplyContext) -> AIMessage:
        return read_json_calls(text, r"<\|?tool_call\|?>", context.ids)


class Llama(Native):
    """A call is a whole reply of bare JSON."""

    sign = r'\{"name": "probe", "parameters": \{"x"'
    opening = '{"name": "'
    head = 'NAME", "parameters": '

    def write(self, turns: list[ChatTurn], template: Template) -> str:
        return template(list(_one_call_a_turn(turns)))

    def calls(self, text: str, context: ReplyContext) -> AIMessage:
        named = r'\{\s*(?:"type":\s*"function",\s*)?"name":\s*"[^"]*",\s*"parameters"'
        return read_json_calls(text, rf"(?:\A|<\|python_tag\|>|(?<=\}});)\s*(?={named})", context.ids)


class Mistral(Native):
    """Its template writes the system message only if the user spoke last, so never after a call."""

    sign = r'\[TOOL_CALLS\] ?\[\{"name": "probe'
    opening = "[TOOL_CALLS]"
    extends = False  # the tools move to the user's last turn

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self.opening += " [" if "[TOOL_CALLS] [" in tokenizer.get_chat_template() else "["

    def write(self, turns: list[ChatTurn], template: Template) -> str:
        match _numbered(turns):
            case [{"role": "system", "content": system}, {"role": "user"} as first, *rest]:
                return template([first | {"content": f"{system}\n\n{first['content']}"}, *rest])
            case others:
                return template(others)

    def calls(self, text: str, context: ReplyContext) -> AIMessage:
        return read_json_calls(text, r"\[TOOL_CALLS\]", context.ids)


class NewerMistral(Native):
    sign = r"\[TOOL_CALLS\]probe"
    opening = "[TOOL_CALLS]"
    head = "NAME"
    thought_marks = ("[THINK]", "[/THINK]")
    extends = False

    def variables(self, thinking: bool) -> dict[str, object]:
        return {"reasoning_effort": "high" if thinking else "none"}

    def write(self, turns: list[ChatTurn], template: Template) -> str:
        return template(_numbered(turns))

    def calls(self, text: str, context: ReplyContext) -> AIMessage:
        mark = r"\[TOOL_CALLS\](?P<name>[\w.-]*)(?:\[CALL_ID\]\w*)?(?:\[ARGS\])?"
        return read_json_calls(text, mark, context.ids)


class Declared(Native):
    """Any syntax that the tokenizer's `response_template` describes. transformers reads it."""

    schema: ClassVar[dict[str, Any] | None] = None
    extends = False

    def write(self, turns: list[ChatTurn], template: Template) -> str:
        return template(_numbered(turns))

    def settled(self, text: str, opens_thought: bool) -> str:
        return ""

    def read(self, text: str, context: ReplyContext) -> tuple[str, AIMessage]:
        try:
            parts = self.tokenizer.parse_response(
                text, self.schema, prefix=context.prompt, tools=context.functions
            )
            called = [call["function"] for call in parts.get("tool_calls") or ()]
            calls = [
                tool_call(name=call["name"], args=call["arguments"], id=f"{context.ids}_{i}")
                for i, call in enumerate(called if context.functions else ())
            ]
            message = AIMessage(parts.get("content") or "", tool_calls=calls)
        except (ValueError, LookupError, TypeError) as error:
            broken = invalid_tool_call(args=text, id=f"{context.ids}_0", error=str(error))
            return "", AIMessage("", invalid_tool_calls=[broken])
        return parts.get("reasoning_content") or parts.get("thinking") or "", message


class Harmony(Declared):
    """gpt-oss's channels."""

    sign = r"to=functions\.probe"
    opening = "<|channel|>commentary to=functions."
    head = "NAME <|constrain|>json<|message|>"
    answer_opening = "<|channel|>final<|message|>"
    schema: ClassVar = {
        "start_anchor": "<|start|>assistant",
        "fields": {
            "thinking": {"open": "<|channel|>analysis<|message|>", "close": "<|end|>"},
            "content": {
                "open_pattern": r"<\|channel\|>(?:final[^|]*(?:\|constrain\|>\w+<)?|commentary<)\|message\|>",
                "close": "<|end|>",
            },
            "tool_calls": {
                "open_pattern": r"to=functions\.(?P<name>[\w.-]+)[^{]*?<\|message\|>",
                "close": "<|call|>",
                "repeats": True,
                "content": "json",
                "transform": {"function": {"name": "{name}", "arguments": "{content}"}},
            },
        },
    }

    def variables(self, thinking: bool) -> dict[str, object]:
        return {"reasoning_effort": "medium" if thinking else "low"}

    def write(self, turns: list[ChatTurn], template: Template) -> str:
        def with_thought(turn: ChatTurn) -> ChatTurn:
            """The template refuses a call that has both a text and a thought."""
            thought = turn.get("reasoning_content")
            if not thought or (turn["content"] and "tool_calls" in turn):
                return turn
            return turn | {"thinking": thought}

        return super().write([with_thought(turn) for turn in _one_call_a_turn(turns)], template)


FAMILIES = (Qwen3, Qwen35, SmolLM3, Granite, Llama, Mistral, NewerMistral, Harmony)

_GREETING = [{"role": "user", "content": "Hello"}]


def _as_json(turn: ChatTurn) -> list[str]:
    return [json.dumps(call["function"], ensure_ascii=False) for call in turn.get("tool_calls", ())]


def _one_call_a_turn(turns: list[ChatTurn]) -> Iterator[ChatTurn]:
    """Each further call of a turn gets a turn of its own, just before its result."""
    waiting: dict[str, ChatTurn] = {}
    for turn in turns:
        if turn.get("tool_call_id") in waiting:
            yield waiting.pop(turn["tool_call_id"])
        if calls := turn.get("tool_calls"):
            waiting = {c["id"]: {"role": "assistant", "content": "", "tool_calls": [c]} for c in calls[1:]}
        yield turn | {"tool_calls": calls[:1]} if calls else turn


def _numbered(turns: list[ChatTurn]) -> list[ChatTurn]:
    """With ids of nine characters, as Mistral's must be. The user gives the result of an unreadable call."""
    numbers: dict[str, str] = {}
    numbered, count = [], 0
    for turn in map(dict, turns):
        if calls := turn.get("tool_calls"):
            turn["tool_calls"] = [call | {"id": f"{count + i:09}"} for i, call in enumerate(calls)]
            numbers |= {call["id"]: f"{count + i:09}" for i, call in enumerate(calls)}
            count += len(calls)
        elif turn["role"] == "tool" and turn["tool_call_id"] in numbers:
            turn["tool_call_id"] = numbers[turn["tool_call_id"]]
        elif turn["role"] == "tool":
            turn["role"] = "user"
        numbered.append(turn)
    return numbered
