"""The text of a `task_*.md` file: YAML front matter, then sections under level-2 headings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from openclaw_skill.errors import InputError
from openclaw_skill.skills.markdown import split_front_matter
from openclaw_skill.tasks.suites.files import parse_yaml

_HEADING = re.compile(r"##\s+(.+?)\s*")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})([^`]*)")
_CLOSING_RULE = re.compile(r"\n---\Z")
_CHECKLIST_ITEM = re.compile(r"^\s*-\s+\[[ xX]\]\s+(.+)$", re.MULTILINE)
_PYTHON = re.compile(r"^(`{3,})(?i:python3?|py)\s*\n(.*?)^\1[ \t]*$", re.DOTALL | re.MULTILINE)
_PRIVATE_SECTIONS = ("expected behavior", "grading criteria", "automated checks", "llm judge rubric")


class Fields(BaseModel):
    """Keys that a person wrote. An empty one takes its default, and unknown ones are ignored, as upstream."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, data: object) -> object:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class WorkspaceFile(Fields, extra="allow"):
    path: str = ""
    content: str = ""
    source: str = ""
    dest: str = ""

    @model_validator(mode="after")
    def _has_a_name(self) -> Self:
        is_misspelt = self.model_extra and "content" not in self.model_fields_set
        if not self.source and (is_misspelt or not self.path):
            raise ValueError("it needs path and content, or source and dest")
        return self


class SessionEntry(Fields):
    prompt: str
    new_session: bool = False


def _as_session(entry: object) -> object:
    if isinstance(entry, dict):
        return {"prompt": entry.get("message"), **entry}
    return {"prompt": entry}


class Weights(Fields):
    automated: float = Field(default=0.5, ge=0)
    llm_judge: float = Field(default=0.5, ge=0)


class FrontMatter(Fields):
    id: str = ""
    category: str = ""
    subcategory: str = ""
    grading_type: Literal["automated", "llm_judge", "hybrid"] = "automated"
    grading_weights: Weights = Weights()
    timeout_seconds: float = Field(default=120, gt=0)
    workspace_files: list[WorkspaceFile] = []
    sessions: list[Annotated[SessionEntry, BeforeValidator(_as_session)]] = []
    prerequisites: list[str] = []


@dataclass(frozen=True)
class Document:
    front: FrontMatter
    prompt: str
    expected: str
    rubric: str
    grader: str  # Python source

    @property
    def gap(self) -> str:
        """What its kind of grading needs and the file lacks."""
        if self.front.grading_type != "llm_judge" and not self.grader:
            return "the task has no python block under '## Automated Checks'"
        if self.front.grading_type != "automated" and not self.rubric:
            return "the task has no '## LLM Judge Rubric' and no '## Grading Criteria'"
        return ""


def parse_document(text: str) -> Document:
    header, body = split_front_matter(text)
    front = FrontMatter.model_validate(parse_yaml(header) or {})
    sections = _sections(body.split("\n"))
    criteria = _CHECKLIST_ITEM.findall(sections.get("grading criteria", ""))
    code = _PYTHON.search(sections.get("automated checks", ""))
    document = Document(
        front,
        prompt=sections.get("prompt", ""),
        expected=sections.get("expected behavior", ""),
        rubric=sections.get("llm judge rubric") or "\n".join(f"- {item}" for item in criteria),
        grader=code[2] if code else "",
    )
    if not (document.prompt or front.sessions):
        raise InputError("it has no '## Prompt' section")
    return document


def _title(heading: str) -> str:
    return " ".join(heading.lower().split()).removesuffix(":").replace("behaviour", "behavior")


def _sections(lines: Sequence[str]) -> dict[str, str]:
    titles = [_title(match[1]) if (match := _HEADING.fullmatch(line)) else None for line in lines]
    sections: dict[str, list[str]] = {}
    current: list[str] = []
    fence = ""
    for index, (line, title) in enumerate(zip(lines, titles, strict=True)):
        # A fence that was never closed must not carry the grader into the prompt.
        overdue = title in _PRIVATE_SECTIONS and title not in sections and title not in titles[index + 1 :]
        if title and (not fence or overdue):
            current, fence = sections.setdefault(title, []), ""
            continue
        current.append(line)
        if mark := _FENCE.fullmatch(line):
            if not fence:
                fence = mark[1]
            elif mark[1].startswith(fence) and not mark[2].strip():
                fence = ""
    return {title: _CLOSING_RULE.sub("", "\n".join(body).strip()).strip() for title, body in sections.items()}
