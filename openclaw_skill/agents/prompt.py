"""How skills enter a prompt. Rollouts, deployed agents and training all build theirs here."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from openclaw_skill.sandboxes.base import SKILLS_DIR
from openclaw_skill.skills import Skill


def render_skills(skills: Sequence[Skill], *, files_at: str | None = SKILLS_DIR) -> str:
    """With `files_at=None` the agent cannot open files, so each skill's references are included."""
    bodies = [(skill.name, body) for skill in skills if (body := _render(skill, files_at))]
    if len(bodies) == 1:
        return bodies[0][1]
    return "\n\n".join(f"# Skill: {name}\n\n{body}" for name, body in bodies)


def _render(skill: Skill, files_at: str | None) -> str:
    if files_at is None:
        references = [
            f"## {path}\n\n{data.decode(errors='replace')}"
            for path, data in sorted(skill.files.items())
            if path.startswith("references/") and path.endswith((".md", ".txt"))
        ]
        return "\n\n".join([skill.body, *references]).strip()
    folder = f"{files_at}/{skill.name}"
    body = skill.body.replace("{baseDir}", folder)
    if not skill.files:
        return body
    return f"{body}\n\nThis skill's files are in {folder}: {', '.join(sorted(skill.files))}".strip()


def compose(
    skill_text: str, messages: Sequence[BaseMessage], history: Sequence[BaseMessage] = (), system: str = ""
) -> list[BaseMessage]:
    """The model's input. After a shared history the skills follow it, so rival skills share that prefix."""
    if history and skill_text:
        request, *rest = messages
        text = f"{skill_text}\n\n"
        content = text + request.content if isinstance(request.content, str) else [text, *request.content]
        messages, skill_text = [HumanMessage(content), *rest], ""
    instructions = "\n\n".join(filter(None, [system, skill_text]))
    return [*([SystemMessage(instructions)] if instructions else []), *history, *messages]


def user_message(prompt: str, pictures: Sequence[str] = ()) -> HumanMessage:
    if not pictures:
        return HumanMessage(prompt)
    images = [{"type": "image_url", "image_url": {"url": url}} for url in pictures]
    return HumanMessage([*images, {"type": "text", "text": prompt}])
