"""Skills in a LangGraph store, one item each."""

import base64
import copy
import itertools
from dataclasses import replace
from typing import Any

from langgraph.config import get_store
from langgraph.store.base import BaseStore

from openclaw_skill.agents.sources import SkillSource
from openclaw_skill.errors import InputError
from openclaw_skill.skills import Skill, SkillSet, SkillsLike, load_skills
from openclaw_skill.skills.markdown import parse_skill, render_skill

FORMAT = 1
_PAGE = 1_000


class StoreSkills(SkillSource):
    """Without a `store`, it reads the store of the graph that is running."""

    def __init__(self, store: BaseStore | None = None, namespace: tuple[str, ...] = ("skills",)) -> None:
        super().__init__()
        self._store = store
        self.namespace = (namespace,) if isinstance(namespace, str) else tuple(namespace)
        self._values: dict[str, Any] = {}
        self._found: dict[str, Skill | InputError] = {}
        self._skills = SkillSet()

    def save(self, skills: SkillsLike) -> None:
        """Add skills, or replace those with the same names."""
        for name, value in {skill.name: store_value(skill) for skill in load_skills(skills)}.items():
            self.store.put(self.namespace, name, value, index=False)

    def remove(self, name: str) -> None:
        self.store.delete(self.namespace, name)

    @property
    def store(self) -> BaseStore:
        store = get_store() if self._store is None else self._store
        if store is None:
            raise InputError("the graph has no store to read skills from: compile it with store=...")
        return store

    def read(self) -> SkillSet:
        values = self._list()
        if values != self._values:
            self._found = {
                key: self._found[key] if self._values.get(key) == value else _skill(key, value)
                for key, value in sorted(values.items())
            }
            self._values, self._skills = copy.deepcopy(values), self._sound(self._found)
        return self._skills

    def _list(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for offset in itertools.count(0, _PAGE):
            page = self.store.search(self.namespace, limit=_PAGE, offset=offset)
            # A search also returns the namespaces below this one, which may be other users'.
            values |= {item.key: item.value for item in page if item.namespace == self.namespace}
            if len(page) < _PAGE:
                break
        return values


def store_value(skill: Skill) -> dict[str, Any]:
    """Only "content", the text of SKILL.md, is needed to read an item back."""
    files = {path: base64.b64encode(data).decode() for path, data in skill.files.items()}
    return {
        "format": FORMAT,
        "content": render_skill(skill),
        "files": files,
        "executable": sorted(skill.executable),
    }


def _skill(key: str, value: dict[str, Any]) -> Skill | InputError:
    try:
        if value.get("format", FORMAT) != FORMAT:
            raise InputError(f"it has format {value['format']}: upgrade openclaw-skill")
        if not isinstance(value.get("content"), str):
            raise InputError('it needs the text of SKILL.md under "content"')
        files = {path: base64.b64decode(data, validate=True) for path, data in value.get("files", {}).items()}
        skill = parse_skill(value["content"].replace("\r\n", "\n"))
        return replace(skill, files=files, executable=frozenset(value.get("executable", ())))
    except (ValueError, TypeError, AttributeError) as error:
        return InputError(f"cannot read the store's item {key}: {error}")
