"""How skills enter a prompt. Rollouts, deployed agents and training all build theirs here."""

import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from openclaw_skill.sandboxes.base import SKILLS_DIR
from openclaw_skill.skills import Skill
from openclaw_skill.skills.room import FRAME, NAMES_ROOM, byte_count, is_cut, start_of
from openclaw_skill.skills.skill import DOCUMENT

_DOCUMENT = re.compile(r"references/.*|.*\.(md|txt)", re.IGNORECASE)
_LICENCE = re.compile(r"licen[cs]e|notice|requirements", re.IGNORECASE)


def render_skills(skills: Sequence[Skill], *, files_at: str | None = SKILLS_DIR, reader: str = "") -> str:
    """An agent opens a skill's files under `files_at`, or with the tool that `reader` names.

    With neither, the references follow the body.
    """
    bodies = [(skill.name, body) for skill in skills if (body := _render(skill, files_at, reader))]
    if len(bodies) == 1:
        return bodies[0][1]
    return "\n\n".join(f"# Skill: {name}\n\n{body}" for name, body in bodies)


def documents_of(skill: Skill) -> list[str]:
    """The files that an agent with no shell may want to read."""
    return [path for path in sorted(skill.files) if _DOCUMENT.fullmatch(path) and not _LICENCE.match(path)]


def _render(skill: Skill, files_at: str | None, reader: str) -> str:
    body, notes = skill.body, []
    if is_cut(skill):
        rest = f' For all of it, call {reader} with skill "{skill.name}" and file "{DOCUMENT}".'
        notes.append(f"[Only the start of this skill is shown.{rest if reader else ''}]")
    if files_at is not None:
        body = body.replace("{baseDir}", folder := f"{files_at}/{skill.name}")
        if skill.files:
            notes.append(f"This skill's files are in {folder}: {_names(sorted(skill.files), skill)}")
    elif not reader:
        notes += _references(skill)
    elif documents := documents_of(skill):
        notes.append(f'Call {reader} with skill "{skill.name}" when you need: {_names(documents, skill)}')
    if skill.room is not None and is_cut(skill):
        body = start_of(body, skill.room - FRAME - sum(map(byte_count, notes)))
    return "\n\n".join([body, *notes]).strip()


def _names(paths: Sequence[str], skill: Skill) -> str:
    names = ", ".join(paths)
    is_whole = skill.room is None or byte_count(names) <= NAMES_ROOM
    return names if is_whole else f"{start_of(names, NAMES_ROOM)} and more"


def _references(skill: Skill) -> list[str]:
    texts = [f"## {path}\n\n{data.decode(errors='replace')}" for path, data in skill.references.items()]
    if skill.room is None:
        return texts
    shown, room = [], skill.room - FRAME - byte_count(skill.body)
    for text in texts:
        if not is_cut(skill) and byte_count(text) < room:
            shown.append(text)
            room -= byte_count(text)
    return shown if shown == texts else [*shown, "[Some of this skill's references are not shown.]"]


def compose(
    skill_text: str, messages: Sequence[BaseMessage], history: Sequence[BaseMessage] = (), system: str = ""
) -> list[BaseMessage]:
    """The model's input. After a shared history the skills follow it, so rival skills share that prefix."""
    if history and skill_text:
        messages, skill_text = [preceded_by(skill_text, messages[0]), *messages[1:]], ""
    instructions = "\n\n".join(filter(None, [system, skill_text]))
    return [*([SystemMessage(instructions)] if instructions else []), *history, *messages]


def preceded_by(text: str, request: BaseMessage) -> BaseMessage:
    if not text:
        return request
    start, own = f"{text}\n\n", request.content
    content = start + own if isinstance(own, str) else [{"type": "text", "text": start}, *own]
    return request.model_copy(update={"content": content})


def user_message(prompt: str, pictures: Sequence[str] = ()) -> HumanMessage:
    if not pictures:
        return HumanMessage(prompt)
    images = [{"type": "image_url", "image_url": {"url": url}} for url in pictures]
    return HumanMessage([*images, {"type": "text", "text": prompt}])
