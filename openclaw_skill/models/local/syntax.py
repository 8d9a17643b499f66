"""A syntax for calls and thoughts. `families` has those that models bring with them."""

from typing import Any, ClassVar, NamedTuple, Protocol

from langchain_core.messages import AIMessage

from openclaw_skill.models.local.replies import CALL_TAG, read_calls, split_thought

ChatTurn = dict[str, Any]
Function = dict[str, Any]


class Template(Protocol):
    """A chat template with everything given but the turns."""

    @property
    def tools(self) -> list[dict[str, Any]]: ...

    @property
    def thinking(self) -> bool: ...

    def __call__(self, turns: list[ChatTurn]) -> str: ...


class Guide(NamedTuple):
    """From `trigger` on, a grammar holds. In its rule `lark`, a `call` is a head and its arguments."""

    trigger: str
    lark: str


class ReplyContext(NamedTuple):
    """What a reply is read in the light of."""

    prompt: str
    opens_thought: bool
    functions: list[Function]  # those that it may call
    fenced: bool
    cut_off: bool
    ids: str


class ChatSyntax:
    """Calls as JSON in `<tool_call>` tags, as `tool_template` teaches a model with no syntax of its own."""

    sign: ClassVar[str]  # a pattern in what a family's template writes for a call of the tool `probe`
    native = False
    opening = CALL_TAG + "\n"  # of every call
    head = '{"name": "NAME", "arguments": '  # from there to the arguments
    guide: Guide | None = Guide(CALL_TAG, r'"\n"? call "}\n</tool_call>"')
    answer_opening = ""  # what a reply starts with if it is neither a thought nor a call
    thought_marks = ("<think>", "</think>")
    extends = True  # whether a prompt may go on from the last one and its reply's tokens

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    def variables(self, thinking: bool) -> dict[str, object]:
        return {"enable_thinking": thinking}

    def write(self, turns: list[ChatTurn], template: Template) -> str:
        return template(turns)

    def call_opening(self, functions: list[Function]) -> str:
        """The text that commits a reply to calling one of these."""
        if self.guide or len(functions) > 1:
            return self.opening
        return self.opening + self.head.replace("NAME", functions[0]["name"]).rstrip(" ")

    def settled(self, text: str, opens_thought: bool) -> str:
        """The part of an unfinished reply without calls that is sure to start its content."""
        return "" if self.thought_marks[0].startswith(text) else self.split(text, opens_thought)[1]

    def split(self, text: str, opens_thought: bool) -> tuple[str, str]:
        return split_thought(text, opens_thought, *self.thought_marks)

    def read(self, text: str, context: ReplyContext) -> tuple[str, AIMessage]:
        """The thought, and the message without it."""
        thought, rest = self.split(text, context.opens_thought)
        return thought, self.calls(rest, context) if context.functions else AIMessage(rest)

    def calls(self, text: str, context: ReplyContext) -> AIMessage:
        return read_calls(text, context.functions, context.fenced, context.cut_off, context.ids)
