"""What a skill is for, kept in its string metadata so that an exported folder needs nothing beside it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.skills.folder import SkillSet
from openclaw_skill.skills.skill import Skill

ALWAYS, PATHS, SUBTASK = "always", "paths", "subtask"
REQUEST_CHARACTERS = 1_000
REQUEST_BYTES_PER_SKILL = 16_000


class Link(TypedDict):
    """A skill's place in one path. Every member carries its own, so any of them can be deleted."""

    step: int
    requests: list[str]


_LINKS = TypeAdapter(dict[str, Link])


def is_always_used(skill: Skill) -> bool:
    return skill.metadata.get(ALWAYS, "").lower() == "true"


def links_of(skill: Skill) -> dict[str, Link]:
    """By path id. Other tools use the key `paths` for file patterns, which are no links."""
    text = skill.metadata.get(PATHS, "")
    if not text.startswith("{"):
        return {}
    try:
        return _LINKS.validate_json(text)
    except ValidationError:
        raise InputError(f"skill {skill.name} has damaged `{PATHS}` metadata: delete that line") from None


def link_path(skills: Sequence[Skill], requests: Iterable[str]) -> SkillSet:
    """Record that these skills, in this order, were learned from these requests."""
    path = fingerprint([instructions_of(skill) for skill in skills])[:8]
    texts = [excerpt(request) for request in ([requests] if isinstance(requests, str) else requests)]
    return SkillSet(
        with_links(skill, {path: Link(step=step, requests=texts)}) for step, skill in enumerate(skills, 1)
    )


def with_links(skill: Skill, added: Mapping[str, Link]) -> Skill:
    """The skill with more links. Once it is full of requests, each path keeps its earliest."""
    if not added:
        return skill
    links = {**added, **links_of(skill)}
    queues = [
        [(path, text) for text in dict.fromkeys([*link["requests"], *added.get(path, link)["requests"]])]
        for path, link in sorted(links.items())
    ]
    kept = {path: Link(step=link["step"], requests=[]) for path, link in sorted(links.items())}
    room = REQUEST_BYTES_PER_SKILL
    for path, text in filter(None, (item for turn in zip_longest(*queues) for item in turn)):
        if (room := room - len(text.encode())) < 0:
            break
        kept[path]["requests"].append(text)
    return replace(skill, metadata={**skill.metadata, PATHS: json.dumps(kept, ensure_ascii=False)})


def excerpt(request: str) -> str:
    """The two ends of a long request, where its instructions are. Between them is usually data."""
    half = REQUEST_CHARACTERS // 2
    text = request if len(request) <= REQUEST_CHARACTERS else f"{request[:half]} {request[1 - half :]}"
    return " ".join(text.encode(errors="replace").decode().split())


def instructions_of(skill: Skill) -> str:
    """A hash that duplicates share. Near misses are no duplicates: one changed digit can be the point."""
    lines = [line.rstrip() for line in (skill.body or skill.description).splitlines() if line.strip()]
    return fingerprint(lines, skill.files, skill.executable)
