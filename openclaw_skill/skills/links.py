"""What a skill is for, kept in its string metadata so that its folder is all that selection needs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest, fingerprint
from openclaw_skill.skills.folder import SkillSet
from openclaw_skill.skills.scope import Scope, marks, plain_marks, scope_like
from openclaw_skill.skills.skill import Skill
from openclaw_skill.skills.words import excerpt

ALWAYS, SELECTION, SUBTASK_WORDS = "always", "selection", "subtask-words"
PATHS, SUBTASK = "paths", "subtask"  # format 1, which holds raw text
_WORDS_PER_SKILL = 3000
_MARKS_PER_PATH = 50
_NO_WORDS = "-"


class Membership(BaseModel):
    """A skill's place in one path. Every member carries its own, so any of them can be deleted."""

    step: int
    scope: Scope | None = None
    group: str = ""  # the paths that were learned together, and only they, compete; "": linked by hand
    marks: list[str] = []  # of whole requests, for a path that was linked by hand
    withheld: int = 0  # how many words of such a request, on average, the scope leaves out as private
    requests: list[str] = []  # format 1 only

    def hashed_requests(self) -> list[frozenset[str]]:
        """Sets of words in which each word is as frequent as it was in the requests."""
        count, shares = max(1, len(self.marks)), self.scope.shares if self.scope else {}
        times = {mark: max(1, round(share * count)) for mark, share in shares.items()}
        sets = (frozenset(mark for mark in times if times[mark] > n) for n in range(count))
        blanks = {f"?{number}" for number in range(self.withheld)}
        return [each | blanks for each in sets] if shares else []


class _Record(BaseModel):
    format: Literal[2]
    paths: dict[str, Membership]


_FORMAT_1 = TypeAdapter(dict[str, Membership])


def is_always_used(skill: Skill) -> bool:
    return skill.metadata.get(ALWAYS, "").lower() == "true" and not skill.manual_only


def links_of(skill: Skill) -> dict[str, Membership]:
    """By path id. Other tools use `paths` and `selection` for things that are no links."""
    links: dict[str, Membership] = {}
    for key in (PATHS, SELECTION):
        if (text := skill.metadata.get(key, "")).startswith("{"):
            try:
                links |= _FORMAT_1.validate_json(text) if key == PATHS else _paths_of_record(text)
            except ValidationError:
                raise InputError(
                    f"skill {skill.name} has damaged `{key}` metadata, or that of a newer release: delete it"
                ) from None
    return links


def link_path(skills: Sequence[Skill], requests: Iterable[str]) -> SkillSet:
    """Record that these skills, in this order, are for requests like these.

    Args:
        skills: The steps of the path.
        requests: Examples of what it is for. Their text is not kept.
    """
    return _linked(skills, _by_hand([requests] if isinstance(requests, str) else list(requests)))


def link_learned(skills: Sequence[Skill], scope: Scope, group: str) -> SkillSet:
    """Record that every request in `scope` gets these skills, unless another path of `group` fits better."""
    link = Membership(step=1, scope=scope, group=group)
    return _linked([_without_requests(skill) for skill in skills], link)


def with_links(skill: Skill, added: Mapping[str, Membership]) -> Skill:
    """The skill with more links. Once it is full of words, the earliest paths lose their scopes."""
    links = links_of(skill)
    if all(links.get(path) == link for path, link in added.items()):
        return skill
    for path, link in added.items():
        kept = links.setdefault(path, link)
        if kept.requests:
            kept.requests = list(dict.fromkeys([*kept.requests, *link.requests]))
    room = _WORDS_PER_SKILL
    for path, link in reversed(list(links.items())):
        if link.scope and (room := room - len(link.scope.shares) - len(link.marks)) < 0:
            links[path] = Membership(step=link.step, group=link.group)
    metadata = dict(skill.metadata)
    if raw := {path: link for path, link in links.items() if link.requests}:
        metadata[PATHS] = _FORMAT_1.dump_json(raw, exclude_defaults=True).decode()
    if hashed := {path: link for path, link in links.items() if path not in raw}:
        metadata[SELECTION] = _Record(format=2, paths=hashed).model_dump_json(exclude_defaults=True)
    return replace(skill, metadata=metadata)


def path_among(skills: Sequence[Skill]) -> list[Skill]:
    """The longest path of two or more among skills that were selected, in the order given."""
    members: dict[str, list[Skill]] = defaultdict(list)
    for skill in skills:
        for path in () if is_always_used(skill) else links_of(skill):
            members[path].append(skill)
    return max((path for path in members.values() if len(path) > 1), key=len, default=[])


def subtask_words(skill: Skill) -> frozenset[str]:
    """The marks of the step that a skill was learned for, or else of its description."""
    stored = skill.metadata.get(SUBTASK_WORDS, "").split()
    return frozenset(stored) or plain_marks(excerpt(skill.metadata.get(SUBTASK) or skill.description))


def has_subtask(skill: Skill) -> bool:
    """True of every skill that a run wrote, and seldom of one that a person did."""
    return SUBTASK_WORDS in skill.metadata or bool(skill.metadata.get(SUBTASK))


def subtask_record(step: str) -> dict[str, str]:
    """The metadata of a skill that is learned for this step."""
    return {SUBTASK_WORDS: " ".join(sorted(scope_like([step]).shares)) or _NO_WORDS}


def request_mark(request: str) -> str:
    return digest(excerpt(request))[:12]


def request_marks(skill: Skill) -> set[str]:
    """Of the requests that a skill was linked to by hand, or in format 1."""
    links = links_of(skill).values()
    return {mark for link in links for mark in (*link.marks, *map(request_mark, link.requests))}


def instructions_of(skill: Skill) -> str:
    """A hash that duplicates share. Near misses are no duplicates: one changed digit can be the point."""
    lines = [line.rstrip() for line in (skill.body or skill.description).splitlines() if line.strip()]
    return fingerprint(lines, skill.files, skill.executable)


def _paths_of_record(text: str) -> dict[str, Membership]:
    return _Record.model_validate_json(text).paths


def _by_hand(requests: Sequence[str], step: int = 1) -> Membership:
    scope, first = scope_like(requests), list(dict.fromkeys(requests))[:_MARKS_PER_PATH]
    withheld = sum(len(marks(excerpt(text)) - scope.shares.keys()) for text in first) / max(1, len(first))
    return Membership(step=step, scope=scope, marks=list(map(request_mark, first)), withheld=round(withheld))


def _linked(skills: Sequence[Skill], link: Membership) -> SkillSet:
    path = fingerprint([instructions_of(skill) for skill in skills], link.model_dump())[:12]
    return SkillSet(
        with_links(skill, {path: link.model_copy(update={"step": step})})
        for step, skill in enumerate(skills, 1)
    )


def _without_requests(skill: Skill) -> Skill:
    """A format-1 skill that is learned further is published anew, so its raw text becomes hashes."""
    raw = {path: link for path, link in links_of(skill).items() if link.requests}
    if not raw:
        return skill
    metadata = {key: value for key, value in skill.metadata.items() if key not in (PATHS, SUBTASK)}
    if step := skill.metadata.get(SUBTASK):
        metadata |= subtask_record(step)
    hashed = {path: _by_hand(link.requests, link.step) for path, link in raw.items()}
    return with_links(replace(skill, metadata=metadata), hashed)
