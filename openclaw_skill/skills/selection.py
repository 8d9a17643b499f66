"""Which skills a request gets. Evaluation and deployed agents both ask here, so they cannot differ."""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from functools import cached_property
from typing import TYPE_CHECKING

from openclaw_skill.skills.folder import SkillSet
from openclaw_skill.skills.links import SUBTASK, has_subtask, is_always_used, links_of, subtask_words
from openclaw_skill.skills.paths import SkillPath, paths_of
from openclaw_skill.skills.scope import marks, plain_marks
from openclaw_skill.skills.skill import Skill
from openclaw_skill.skills.words import excerpt, words

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

    from openclaw_skill.skills.ranking import Match

MAX_SINGLES = 3
# The least likeness at which a match counts. A path is a whole procedure, so it needs more than one skill.
# A skill that has only its description needs least, since it has the fewest words to share by chance.
PATH_LIKENESS, SUBTASK_LIKENESS, LEARNED_LIKENESS, DESCRIBED_LIKENESS = 0.4, 0.4, 0.2, 0.1
RUNNER_UP_SHARE = 0.6  # of the best score
_COMMAND = re.compile(r"""(?<![^\s("'`])[/$]([\w-]+)(?![\w/=-]|\.\w)""")

Search = Callable[[str, int], "list[Match]"]


def is_asked_for(skill: Skill, request: str) -> bool:
    """Whether the request names the skill as a command: /name or $name."""
    return skill.name in _COMMAND.findall(excerpt(request))


class SkillIndex:
    """A learned skill is chosen by its own record. Others are ranked by BM25.

    Args:
        skills: Those to choose from. Their order makes no difference.
        embeddings: Any LangChain embeddings, to rank by in place of BM25.
    """

    def __init__(self, skills: Iterable[Skill], embeddings: "Embeddings | None" = None) -> None:
        self.skills = SkillSet(sorted(skills, key=lambda skill: skill.name))
        self._embeddings = embeddings
        self._links = {skill.name: links_of(skill) for skill in self.skills}
        self._manual = [skill for skill in self.skills if skill.manual_only]
        self._automatic = [skill for skill in self.skills if not skill.manual_only]
        lone = len(self.skills) == 1 and not self._has_record(self.skills[0])
        self._always = [skill for skill in self._automatic if lone or is_always_used(skill)]
        self._optional = [] if lone else [skill for skill in self._automatic if not is_always_used(skill)]
        self._learned = {
            name for name, links in self._links.items() if any(link.group for link in links.values())
        }

    def select(self, request: str, earlier: Iterable[str] = ()) -> SkillSet:
        """The skills that are always used, those whose record holds the request, and the best of the rest.

        A request that matches nothing, such as "yes, go on", gets those of the first of `earlier` that does.
        Only another learned skill can take a learned skill's place in a conversation.
        """
        learned: list[Skill] = []
        others: list[Skill] = []
        for number, text in enumerate(map(excerpt, (request, *earlier))):
            paths = self._best_paths(text)
            by_hand = paths.pop("", None)
            described = self._described(text)
            narrow = [path for path in paths.values() if path.scope and path.scope.least]
            if narrow or described or not number:
                # The longest first, so that a skill which is in two paths has its place in that one.
                ordered = sorted(paths.values(), key=lambda path: (-len(path.skills), path.group))
                learned = [*(skill for path in ordered for skill in path.skills), *described]
            if not others:
                others = [skill for skill in self._manual if is_asked_for(skill, text)]
                # A procedure of several steps is complete as it is.
                if all(len(path.skills) == 1 for path in narrow):
                    others += by_hand.skills if by_hand else self._ranked(text)
            if narrow or described or (others and not self._learned):
                break
        return SkillSet({skill.name: skill for skill in (*self._always, *learned, *others)}.values())

    def for_subtask(self, subtask: str, limit: int = MAX_SINGLES) -> SkillSet:
        """Skills that were learned for a subtask like this one, best first."""
        matches = self._search_subtasks(excerpt(subtask), limit)
        return SkillSet(self._automatic[match.document] for match in matches)

    def _described(self, request: str) -> list[Skill]:
        """Hand-written skills, since optimized, whose name or description the request plainly echoes."""
        asked = set(words(request)) if self._descriptions else set()
        return [
            skill
            for skill, name, about in self._descriptions
            if (name and name <= asked) or len(asked & about) >= max(2, len(asked) / 3)
        ]

    def _ranked(self, request: str) -> list[Skill]:
        """Learned skills are ranked too, so that a poor match does not come first for want of a rival."""
        if not request or all(skill.name in self._learned for skill in self._optional):
            return []
        if matches := self._search_raw_paths(request, 1):
            return self._raw_paths[matches[0].document].skills
        matches = self._search_singles(request, MAX_SINGLES)
        close = [self._optional[m.document] for m in matches if m.score >= RUNNER_UP_SHARE * matches[0].score]
        return sorted((skill for skill in close if skill.name not in self._learned), key=self._earliest_step)

    def _has_record(self, skill: Skill) -> bool:
        return bool(self._links[skill.name]) or has_subtask(skill)

    def _earliest_step(self, skill: Skill) -> int:
        return min((link.step for link in self._links[skill.name].values()), default=0)

    @cached_property
    def _paths(self) -> list[SkillPath]:
        return paths_of(self._optional, self._links)

    @cached_property
    def _raw_paths(self) -> list[SkillPath]:
        return [path for path in self._paths if path.requests]

    @cached_property
    def _best_paths(self) -> Callable[[str], dict[str, SkillPath]]:
        if not any(path.scope for path in self._paths):
            return lambda _: {}
        from openclaw_skill.skills.scope_index import ScopeIndex  # late, like the rankers

        return ScopeIndex(self._paths, PATH_LIKENESS).best

    @cached_property
    def _descriptions(self) -> list[tuple[Skill, set[str], set[str]]]:
        return [
            (skill, set(words(skill.name)), set(words(f"{skill.name} {skill.description}")))
            for skill in self._optional
            if skill.name in self._learned and not has_subtask(skill)
        ]

    @cached_property
    def _search_raw_paths(self) -> Search:
        documents = [path.requests for path in self._raw_paths]
        least = [PATH_LIKENESS] * len(documents)
        if self._embeddings:
            return _by_meaning(documents, least, self._embeddings)
        return _by_words([list(map(marks, texts)) for texts in documents], least)

    @cached_property
    def _search_singles(self) -> Search:
        least = [LEARNED_LIKENESS if self._links[s.name] else DESCRIBED_LIKENESS for s in self._optional]
        if self._embeddings:
            return _by_meaning([self._about(skill) for skill in self._optional], least, self._embeddings)
        return _by_words([self._hashed_about(skill) for skill in self._optional], least)

    @cached_property
    def _search_subtasks(self) -> Search:
        """By words even with embeddings, since a learned subtask is only hashes."""
        documents = [[subtask_words(skill)] for skill in self._automatic]
        return _by_words(documents, [SUBTASK_LIKENESS] * len(documents), plain_marks)

    def _about(self, skill: Skill) -> list[str]:
        requests = (text for link in self._links[skill.name].values() for text in link.requests)
        texts = [skill.name.replace("-", " "), skill.description, excerpt(skill.metadata.get(SUBTASK, ""))]
        return list(filter(None, dict.fromkeys([*texts, *requests])))

    def _hashed_about(self, skill: Skill) -> list[Set[str]]:
        requests = (each for link in self._links[skill.name].values() for each in link.hashed_requests())
        return [*map(marks, self._about(skill)), *requests]


# The rankers are imported late: a run with one skill never ranks, and need not wait for NumPy.
def _by_words(
    documents: Sequence[Sequence[Set[str]]], least: Sequence[float], read: Callable[[str], Set[str]] = marks
) -> Search:
    if not documents:
        return lambda *_: []
    from openclaw_skill.skills.ranking import WordRanker

    ranker = WordRanker(documents, least)
    return lambda request, limit: ranker.search(read(request), limit)


def _by_meaning(
    documents: Sequence[Sequence[str]], least: Sequence[float], embeddings: "Embeddings"
) -> Search:
    if not documents:
        return lambda *_: []
    from openclaw_skill.skills.ranking import EmbeddingRanker

    return EmbeddingRanker(documents, least, embeddings).search
