"""The tool that reads what a prompt leaves out of its skills, and when an agent is given it."""

from collections.abc import Callable, Sequence

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from openclaw_skill.agents.prompt import documents_of, render_skills
from openclaw_skill.sandboxes.base import SKILLS_DIR
from openclaw_skill.skills import Skill
from openclaw_skill.skills.room import FIRM_ROOM, is_cut, size_of
from openclaw_skill.skills.skill import DOCUMENT

READER = "read_skill_file"
_PAGE_CHARACTERS = 30_000


def present_skills(
    skills: Sequence[Skill],
    *,
    opens_files: bool,
    has_tools: bool,
    takes_tools: Callable[[], bool] = lambda: True,
) -> tuple[str, bool]:
    """The skills' text, and whether the agent needs the reader with it.

    An agent with no tools may run on a server that refuses them, so it gets it only for what is too long.
    """
    if opens_files:
        needs_reader = any(map(is_cut, skills))
    elif has_tools:
        needs_reader = any(is_cut(skill) or documents_of(skill) for skill in skills)
    else:
        needs_reader = any(map(_overflows, skills)) and takes_tools()
    files_at, reader = SKILLS_DIR if opens_files else None, READER if needs_reader else ""
    return render_skills(skills, files_at=files_at, reader=reader), needs_reader


def can_bind_tools(model: object) -> bool:
    return getattr(type(model), "bind_tools", None) is not BaseChatModel.bind_tools


def skill_reader(in_use: Callable[[], Sequence[Skill]]) -> BaseTool:
    def read(skill: str, file: str, start: int = 0) -> str:
        """Read a file of one of your skills. A long one comes in parts: `start` is the first character."""
        skills = {each.name: each for each in in_use()}
        if skill not in skills:
            return f"There is no such skill. Use one of: {', '.join(skills)}."
        files = {DOCUMENT: skills[skill].body.encode(errors="replace"), **skills[skill].files}
        if (data := files.get(file.removeprefix("{baseDir}/").removeprefix("./"))) is None:
            return f"{skill} has no such file. It has: {', '.join(sorted(files))}"[:_PAGE_CHARACTERS]
        if b"\0" in data:
            return f"{file} is not text."
        text, end = data.decode(errors="replace"), max(0, start) + _PAGE_CHARACTERS
        more = f"\n[It goes on: read again with start={end}.]" if end < len(text) else ""
        return text[end - _PAGE_CHARACTERS : end] + more

    return StructuredTool.from_function(read, name=READER)


READER_SCHEMA = convert_to_openai_tool(skill_reader(tuple))


def _overflows(skill: Skill) -> bool:
    if skill.room is None:
        return sum(map(len, skill.references.values())) > FIRM_ROOM
    return size_of(skill) > skill.room
