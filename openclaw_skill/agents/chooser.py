"""From a conversation to its skills: what the middleware and the selection node share."""

import functools
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langgraph.store.base import BaseStore

from openclaw_skill.agents.holdings import Place
from openclaw_skill.agents.prompt import render_skills
from openclaw_skill.agents.sources import FixedSkills, FolderSkills, SkillSource
from openclaw_skill.agents.store_skills import StoreSkills
from openclaw_skill.agents.trial import current_trial
from openclaw_skill.errors import InputError
from openclaw_skill.skills import Library, Skill, SkillIndex, SkillSet, SkillsLike

SourceLike = SkillsLike | Library | BaseStore | SkillSource
STAGE = "skill_stage"  # in the `additional_kwargs` of the prompts that lead an agent through a path
_REQUESTS_REMEMBERED = 20
_INDEXES_KEPT = 16


class SkillChooser:
    def __init__(self, skills: SourceLike, embeddings: Embeddings | None = None) -> None:
        self.source, self.embeddings = _source(skills), embeddings
        folder = skills.folder if isinstance(skills, Library) else skills
        self.place: Place = (
            Path(folder).expanduser().resolve() if isinstance(folder, str | Path) else self.source
        )
        self.calls_outside_trials = 0
        remembered = None if embeddings is None else _Remembered(embeddings)
        self._new_index = functools.partial(SkillIndex, embeddings=remembered)
        self._trial_index = functools.lru_cache(maxsize=_INDEXES_KEPT)(self._new_index)
        self._skills: SkillSet | None = None
        self._index = SkillIndex(())
        self._lock = threading.Lock()

    def index(self) -> SkillIndex:
        """In a rollout: the node's skills as they will be once the rollout's are saved beside them."""
        if trial := current_trial.get():
            own = trial.own.at(self.place, self.read)
            return self._trial_index(_joined(own, trial.change_for(own)))
        with self._lock:
            self.calls_outside_trials += 1
            if (skills := self.source.read()) is not self._skills:
                self._skills, self._index = skills, self._new_index(skills)
            return self._index

    def choose(self, requests: Sequence[str]) -> SkillSet:
        """The skills for the last of these requests. Blocks, so call it in a thread from async code."""
        latest, *earlier = [*reversed(requests[-_REQUESTS_REMEMBERED:]), ""]
        if (trial := current_trial.get()) and not trial.offered:
            own = trial.own.at(self.place, self.read)
            return _joined(self._trial_index(own).select(latest, earlier), self.forced())
        chosen = self.index().select(latest, earlier)
        return self.index().select(latest, earlier) if self.is_stale(chosen) else chosen

    def named(self, names: Collection[str]) -> dict[str, Skill]:
        """Those of these skills that still exist. Call it after `choose`, which has just read the source."""

        def look(index: SkillIndex) -> dict[str, Skill]:
            return {skill.name: skill for skill in index.skills if skill.name in names}

        found = look(self.index() if current_trial.get() else self._index) if names else {}
        return look(self.index()) if found and self.is_stale([*found.values()]) else found

    def forced(self) -> SkillSet:
        """The skills that a rollout makes this node use, whatever the request."""
        trial = current_trial.get()
        if trial is None or trial.offered:
            return SkillSet()
        return trial.change_for(trial.own.at(self.place, self.read))

    def is_stale(self, skills: Sequence[Skill]) -> bool:
        if current_trial.get():
            return False
        with self._lock:
            return self.source.is_stale(skills)

    def read(self) -> SkillSet:
        """The source's skills, after a close look at every one of them."""
        with self._lock:
            skills = self.source.read()
            return self.source.read() if self.source.is_stale(skills) else skills


def select_skills(
    skills: SourceLike = None, *, request_key: str = "messages", embeddings: Embeddings | None = None
) -> Callable[[Any], dict[str, Any]]:
    """A node that chooses skills for the request, and writes two keys of the state.

    `skills` is the text to put in your prompt, and `skill_versions` maps each skill's name to its version.

    Args:
        skills: A folder, a library, a LangGraph store or `Skill` objects.
        request_key: The key of the state that holds the request, as messages or text.
        embeddings: Any LangChain embeddings, to rank skills by in place of our own model.
    """
    chooser = SkillChooser(skills, embeddings)

    def select(state: Any) -> dict[str, Any]:
        value = state.get(request_key) if isinstance(state, Mapping) else getattr(state, request_key, None)
        if value is None:
            raise InputError(f"the state has no {request_key!r}: name the request's key with request_key=...")
        chosen = chooser.choose(
            [value] if isinstance(value, str) else requests_in(convert_to_messages(value))
        )
        text = render_skills(chosen, files_at=None)
        if trial := current_trial.get():
            trial.note_use(chosen)
            trial.selected_text = text or trial.selected_text
        return {"skills": text, "skill_versions": versions_of(chosen)}

    select.__name__ = "select_skills"  # the node's name, unless it is given another
    return select


def is_request(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage) and STAGE not in message.additional_kwargs


def requests_in(messages: Sequence[BaseMessage]) -> list[str]:
    return [str(message.text) for message in messages if is_request(message)]


def versions_of(skills: Sequence[Skill]) -> dict[str, str]:
    return {skill.name: skill.version for skill in skills}


def _joined(own: SkillSet, change: SkillSet) -> SkillSet:
    replaced = {skill.name for skill in change}
    return SkillSet([*(skill for skill in own if skill.name not in replaced), *change])


def _source(skills: SourceLike) -> SkillSource:
    if isinstance(skills, SkillSource):
        return skills
    if isinstance(skills, BaseStore):
        return StoreSkills(skills)
    if isinstance(skills, Library):
        return FolderSkills(skills.folder)
    if isinstance(skills, str | Path):
        if not Path(skills).expanduser().exists():
            raise InputError(f"there is no skill at {skills}: make the folder, even if it starts empty")
        return FolderSkills(skills)
    return FixedSkills([skills] if isinstance(skills, Skill) else skills or ())


class _Remembered(Embeddings):
    """One changed skill does not embed the others again, nor each model call its request."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._documents: dict[str, list[float]] = {}
        self._query = functools.lru_cache(maxsize=256)(embeddings.embed_query)

    def embed_query(self, text: str) -> list[float]:
        return self._query(text)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        if new := [text for text in texts if text not in self._documents]:
            self._documents.update(zip(new, self._embeddings.embed_documents(new), strict=True))
        return [self._documents[text] for text in texts]
