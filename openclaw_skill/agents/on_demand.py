"""Skills that the model loads when it wants them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool

from openclaw_skill.agents.middleware import Request, SkillMiddleware, with_instructions
from openclaw_skill.agents.prompt import render_skills
from openclaw_skill.sandboxes import SKILLS_DIR
from openclaw_skill.skills import Skill, SkillIndex
from openclaw_skill.skills.links import is_always_used
from openclaw_skill.tools.base import clip

LIST_ALL_UP_TO = 20
LOADER = "load_skill"


class OnDemandSkillMiddleware(SkillMiddleware):
    """Lists names and descriptions, and adds a `load_skill` tool. Of many skills it lists those that fit.

    Args:
        skills: A folder, a library, a LangGraph store or `Skill` objects.
        sandbox: A name, provider or open sandbox. It adds the workspace tools, and holds skills' scripts.
        embeddings: Any LangChain embeddings, to rank skills by in place of our own model.
    """

    @cached_property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        def load_skill(name: str, file: str = "") -> tuple[str, dict[str, str] | None]:
            """Read a skill's instructions, or one of its files. Any other name searches for skills."""
            index = self.chooser.index()
            if self.chooser.is_stale([skill for skill in index.skills if skill.name == name]):
                index = self.chooser.index()
            found = any(skill.name == name for skill in _loadable(index.skills))
            return self._load(index, name, file), {"skill": name, "file": file} if found else None

        return [StructuredTool.from_function(load_skill, name=LOADER, response_format="content_and_artifact")]

    def show(self, request: Request) -> tuple[Request, Sequence[Skill]]:
        chosen, index = self.skills_for(request.messages), self.chooser.index()
        given = self._given(chosen)
        loadable = [skill for skill in _loadable(index.skills) if skill not in given]
        offered = (
            loadable
            if len(_loadable(index.skills)) <= LIST_ALL_UP_TO
            else [s for s in chosen if s not in given]
        )
        menu = f"Before you start, call {LOADER} for each skill that fits the request.\n{_listing(offered)}"
        messages: list[Any] = [self._refreshed(index, message) for message in request.messages]
        request, shown = self.present(request, given)
        text = "\n\n".join(filter(None, [shown, menu.strip() if loadable else ""]))
        used = _in_use(index, given, request.messages)
        return with_instructions(request.override(messages=messages), text), used

    def skills_in_use(self, messages: Sequence[BaseMessage]) -> Sequence[Skill]:
        return _in_use(self.chooser.index(), self._given(self.skills_for(messages)), messages)

    def _given(self, chosen: Sequence[Skill]) -> list[Skill]:
        """What the model need not load. A manual-only skill is chosen only when the user asks for it."""
        forced = self.chooser.forced()
        return [skill for skill in chosen if is_always_used(skill) or skill.manual_only or skill in forced]

    def _load(self, index: SkillIndex, name: str, file: str) -> str:
        skill = next((skill for skill in _loadable(index.skills) if skill.name == name), None)
        if skill is None:
            return f"There is no skill named {name}.\n{_listing(_loadable(index.select(name)))}".strip()
        if not file:
            text = render_skills([skill], files_at=SKILLS_DIR if self.opens_files() else None, reader=LOADER)
            unmentioned = [path for path in sorted(skill.files) if path not in text]
            return f"{text}\n\nOther files: {', '.join(unmentioned)}" if unmentioned else text
        if file not in skill.files:
            return f"{name} has no such file. It has: {', '.join(sorted(skill.files)) or 'none'}"
        return clip(skill.files[file].decode(errors="replace"))

    def _refreshed(self, index: SkillIndex, message: BaseMessage) -> BaseMessage:
        """A skill that was loaded earlier in the thread is shown as it is now."""
        if not (loaded := _loaded(message)):
            return message
        return message.model_copy(update={"content": self._load(index, loaded["skill"], loaded["file"])})


def _loaded(message: BaseMessage) -> dict[str, str] | None:
    return message.artifact if isinstance(message, ToolMessage) and message.name == LOADER else None


def _loadable(skills: Sequence[Skill]) -> list[Skill]:
    return [skill for skill in skills if not skill.manual_only]


def _in_use(index: SkillIndex, given: Sequence[Skill], messages: Sequence[BaseMessage]) -> list[Skill]:
    names = {loaded["skill"] for loaded in map(_loaded, messages) if loaded}
    return [*given, *(s for s in _loadable(index.skills) if s.name in names and s not in given)]


def _listing(skills: Sequence[Skill]) -> str:
    return "\n".join(f"- {skill.name}: {' '.join(skill.description.split())}" for skill in skills)
