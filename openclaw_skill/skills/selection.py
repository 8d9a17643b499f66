"""Which skills a request gets. Evaluation and deployed agents both ask here, so they cannot differ."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from openclaw_skill.skills.folder import SkillSet
from openclaw_skill.skills.links import SUBTASK, excerpt, is_always_used, links_of
from openclaw_skill.skills.skill import Skill

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

    from openclaw_skill.skills.ranking import Match

MAX_SINGLES = 3
# The least likeness at which a match counts. A path is a whole procedure, so it needs more than one skill.
# A skill that has only its description needs least, since it has the fewest words to share by chance.
PATH_LIKENESS, SUBTASK_LIKENESS, LEARNED_LIKENESS, DESCRIBED_LIKENESS = 0.4, 0.4, 0.2, 0.1
RUNNER_UP_SHARE = 0.6  # of the best score

Search = Callable[[str, int], "list[Match]"]


class SkillIndex:
    """Ranks by BM25, or by any LangChain `embeddings`. The order of `skills` makes no difference."""

    def __init__(self, skills: Iterable[Skill], embeddings: "Embeddings | None" = None) -> None:
        self.skills = SkillSet(sorted(skills, key=lambda skill: skill.name))
        self._embeddings = embeddings
        self._links = {skill.name: links_of(skill) for skill in self.skills}
        lone = len(self.skills) == 1 and not self._has_record(self.skills[0])
        self._always = [skill for skill in self.skills if lone or is_always_used(skill)]
        self._optional = [] if lone else [skill for skill in self.skills if not is_always_used(skill)]

    def select(self, request: str, earlier: Iterable[str] = ()) -> SkillSet:
        """The skills that are always used, then a whole path in order, or else up to three single skills.

        A request that matches nothing, such as "yes, go on", gets those of the first of `earlier` that does.
        """
        matches = (
            self._path(text) or self._singles(text) for text in map(excerpt, (request, *earlier)) if text
        )
        matched = next(filter(None, matches), []) if self._optional else []
        return SkillSet([*self._always, *matched])

    def for_subtask(self, subtask: str, limit: int = MAX_SINGLES) -> SkillSet:
        """Skills that were learned for a subtask like this one, best first."""
        matches = self._search_subtasks(excerpt(subtask), limit)
        return SkillSet(self.skills[match.document] for match in matches)

    def _path(self, request: str) -> list[Skill]:
        matches = self._search_paths(request, 1)
        return self._paths[matches[0].document][0] if matches else []

    def _singles(self, request: str) -> list[Skill]:
        matches = self._search_singles(request, MAX_SINGLES)
        close = [self._optional[m.document] for m in matches if m.score >= RUNNER_UP_SHARE * matches[0].score]
        return sorted(close, key=self._earliest_step)

    def _has_record(self, skill: Skill) -> bool:
        return bool(self._links[skill.name] or skill.metadata.get(SUBTASK))

    def _earliest_step(self, skill: Skill) -> int:
        return min((link["step"] for link in self._links[skill.name].values()), default=0)

    @cached_property
    def _paths(self) -> list[tuple[list[Skill], list[str]]]:
        """The members of each path that are present, in order, and its requests."""
        members: dict[str, list[tuple[int, Skill]]] = defaultdict(list)
        requests: dict[str, dict[str, None]] = defaultdict(dict)
        for skill in self._optional:
            for path, link in self._links[skill.name].items():
                members[path].append((link["step"], skill))
                requests[path] |= dict.fromkeys(link["requests"])
        return [
            ([skill for _, skill in sorted(steps, key=lambda step: step[0])], list(requests[path]))
            for path, steps in sorted(members.items())
            if requests[path]
        ]

    @cached_property
    def _search_paths(self) -> Search:
        return self._searcher([requests for _, requests in self._paths], [PATH_LIKENESS] * len(self._paths))

    @cached_property
    def _search_singles(self) -> Search:
        least = [LEARNED_LIKENESS if self._links[s.name] else DESCRIBED_LIKENESS for s in self._optional]
        return self._searcher([self._about(skill) for skill in self._optional], least)

    @cached_property
    def _search_subtasks(self) -> Search:
        subtasks = [[excerpt(skill.metadata.get(SUBTASK) or skill.description)] for skill in self.skills]
        return self._searcher(subtasks, [SUBTASK_LIKENESS] * len(subtasks))

    def _about(self, skill: Skill) -> list[str]:
        requests = (text for link in self._links[skill.name].values() for text in link["requests"])
        texts = [skill.name.replace("-", " "), skill.description, excerpt(skill.metadata.get(SUBTASK, ""))]
        return list(filter(None, dict.fromkeys([*texts, *requests])))

    def _searcher(self, documents: Sequence[Sequence[str]], least: Sequence[float]) -> Search:
        if not documents:
            return lambda *_: []
        # Imported late: a run with one skill never ranks, and need not wait for NumPy.
        from openclaw_skill.skills.ranking import EmbeddingRanker, WordRanker

        if self._embeddings is None:
            return WordRanker(documents, least).search
        return EmbeddingRanker(documents, least, self._embeddings).search
