"""What an agent was given besides its task and skills. It is stored with a transcript's first message."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from langchain_core.messages import BaseMessage

from openclaw_skill.tasks.transcript import shorten

_KEY = "equipment"
_MOST_PROMPTS = 4  # an application may write a new one for each call
_PROMPT_CHARACTERS, _TOOL_CHARACTERS = 8000, 300


@dataclass
class Equipment:
    system_prompts: list[str] = field(default_factory=list)
    tools: dict[str, str] = field(default_factory=dict)  # what each does, by its signature

    def note(self, system_prompt: str, schemas: Iterable[object]) -> None:
        """One model call's. A tool's schema is in OpenAI's form or Anthropic's."""
        text = shorten(system_prompt.strip(), _PROMPT_CHARACTERS)
        if text and text not in self.system_prompts and len(self.system_prompts) < _MOST_PROMPTS:
            self.system_prompts.append(text)
        for schema in schemas:
            if isinstance(schema, Mapping) and "name" in (tool := schema.get("function", schema)):
                arguments = (tool.get("parameters") or tool.get("input_schema") or {}).get("properties", ())
                purpose = " ".join(str(tool.get("description") or "").split())
                self.tools[f"{tool['name']}({', '.join(arguments)})"] = purpose[:_TOOL_CHARACTERS]

    @property
    def tool_names(self) -> list[str]:
        return [signature.partition("(")[0] for signature in self.tools]

    def attached_to(self, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
        if not (messages and (self.system_prompts or self.tools)):
            return messages
        notes = {**messages[0].response_metadata, _KEY: vars(self)}
        return [messages[0].model_copy(update={"response_metadata": notes}), *messages[1:]]

    @classmethod
    def of(cls, messages: Sequence[BaseMessage]) -> Self:
        return cls(**messages[0].response_metadata.get(_KEY, {})) if messages else cls()
