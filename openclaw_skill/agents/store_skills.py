"""Skills in a LangGraph store, one item each."""

import base64
import copy
import itertools
import logging
from dataclasses import replace
from typing import Any

from langgraph.config import get_store
from langgraph.store.base import BaseStore

from openclaw_skill.agents.sources import SkillSource
from openclaw_skill.errors import InputError
from openclaw_skill.skills import Skill, SkillSet, SkillsLike, load_skills
from openclaw_skill.skills.folder import refuse_repeated_names
from openclaw_skill.skills.markdown import render_skill, skill_fields
from openclaw_skill.skills.provenance import are_mostly_among, has_diverged, is_ancestor, shaping_tasks
from openclaw_skill.skills.records import Records
from openclaw_skill.skills.saving import records_of
from openclaw_skill.skills.skill import free_name

logger = logging.getLogger(__name__)

FORMAT = 2
_PAGE = 1_000


class StoreSkills(SkillSource):
    """Skills in a LangGraph store.

    Args:
        store: The store, by default that of the graph that is running.
        namespace: Where in it the skills are. Namespaces below it are not read.
    """

    def __init__(self, store: BaseStore | None = None, namespace: tuple[str, ...] = ("skills",)) -> None:
        super().__init__()
        self._store = store
        self.namespace = (namespace,) if isinstance(namespace, str) else tuple(namespace)
        self._values: dict[str, Any] = {}
        self._found: dict[str, Skill | InputError] = {}
        self._skills = SkillSet()

    def save(self, skills: SkillsLike) -> None:
        """Add skills, or replace those of the same names. A learned skill spares an unrelated one.

        Args:
            skills: A folder, a SKILL.md file or `Skill` objects.
        """
        given, items = load_skills(skills), self._list()
        refuse_repeated_names(given)
        taken, values = {*items, *(skill.name for skill in given)}, {}
        for skill in given:
            name = _key_for(skill, items) or free_name(skill.name, taken)
            if name != skill.name:
                logger.warning("The name %s is taken, so this skill is stored as %s.", skill.name, name)
            taken.add(name)
            values[name] = store_value(replace(skill, name=name), skill.name if name != skill.name else "")
        for name, value in values.items():
            self.store.put(self.namespace, name, value, index=False)

    def remove(self, name: str) -> None:
        """Delete the skill with this `name`."""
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


def store_value(skill: Skill, namesake: str = "") -> dict[str, Any]:
    """Only "content", the text of SKILL.md, is needed to read an item back."""
    records = records_of(skill, content := render_skill(skill))
    records.namesake = namesake
    return {
        "format": FORMAT,
        "content": content,
        "records": records.model_dump(),
        "files": {path: base64.b64encode(data).decode() for path, data in skill.all_files.items()},
        "executable": sorted(skill.executable),
    }


def _key_for(skill: Skill, items: dict[str, Any]) -> str | None:
    """None if an unrelated skill has its name."""
    if not (tasks := shaping_tasks([skill])):
        return skill.name
    renamed = [key for key, value in items.items() if value.get("records", {}).get("namesake") == skill.name]
    for key in (skill.name, *renamed):
        if key not in items or not isinstance(there := _skill(key, items[key]), Skill):
            continue
        if has_diverged(there, skill) and not is_ancestor(there, skill):
            raise InputError(f"the store's {key} has changed, and this {skill.name} does not build on it")
        if is_ancestor(there, skill) or are_mostly_among(shaping_tasks([there]), tasks):
            return key
    return None if skill.name in items else skill.name


def _skill(key: str, value: dict[str, Any]) -> Skill | InputError:
    try:
        if value.get("format", FORMAT) not in range(1, FORMAT + 1):
            raise InputError(f"it has format {value['format']}: upgrade openclaw-skill")
        if not isinstance(value.get("content"), str):
            raise InputError('it needs the text of SKILL.md under "content"')
        files = {path: base64.b64decode(data, validate=True) for path, data in value.get("files", {}).items()}
        fields, records = skill_fields(value["content"]), Records.model_validate(value.get("records", {}))
        fields["metadata"] = records.over(fields["metadata"])
        skill = Skill(**fields, files=files, executable=frozenset(value.get("executable", ())))
        return records.with_ancestors(skill)
    except (ValueError, TypeError, AttributeError) as error:
        return InputError(f"cannot read the store's item {key}: {error}")
