"""Which skills a request gets. Evaluation and deployed agents both ask here, so they cannot differ."""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from openclaw_skill.skills.folder import SkillSet
from openclaw_skill.skills.links import SUBTASK, has_subtask, is_always_used, links_of, subtask_words
from openclaw_skill.skills.paths import SkillPath, paths_of
from openclaw_skill.skills.room import DOUBTFUL_ROOM, FIRM_ROOM, within_room
from openclaw_skill.skills.scope import marks, plain_marks
from openclaw_skill.skills.skill import Skill
from openclaw_skill.skills.words import excerpt, words

if TYPE_CHECKING:
    import numpy as np
    from langchain_core.embeddings import Embeddings
    from numpy.typing import NDArray

    from openclaw_skill.skills.meaning import MeaningRanker
    from openclaw_skill.skills.ranking import Match, WordRanker

MAX_SINGLES = 3
# The least likeness at which a match counts. A path is a whole procedure, so it needs more than one skill.
# A skill that has only its description needs least, since it has the fewest words to share by chance.
PATH_LIKENESS, SUBTASK_LIKENESS, LEARNED_LIKENESS, DESCRIBED_LIKENESS = 0.4, 0.4, 0.2, 0.1
RUNNER_UP_SHARE = 0.6  # of the best score
FIRM_SCORE = 0.65  # of `MeaningRanker`, far above what unrelated requests reach
OVERLAP = 0.75
_COMMAND = re.compile(r"""(?<![^\s("'`])[/$]([\w-]+)(?![\w/=-]|\.\w)""")

Search = Callable[[str, int], "list[Match]"]


def is_asked_for(skill: Skill, request: str) -> bool:
    """Whether the request names the skill as a command: /name or $name."""
    return skill.name in _COMMAND.findall(excerpt(request))


class SkillIndex:
    """A learned skill is chosen by its own record. Others are ranked by a small embedding model and words.

    Args:
        skills: Those to choose from. Their order makes no difference.
        embeddings: Any LangChain embeddings, to rank by in place of those.
    """

    def __init__(self, skills: Iterable[Skill], embeddings: "Embeddings | None" = None) -> None:
        self.skills = SkillSet(sorted(map(_whole, skills), key=lambda skill: skill.name))
        self._embeddings = embeddings
        self._links = {skill.name: links_of(skill) for skill in self.skills}
        self._manual = [skill for skill in self.skills if skill.manual_only]
        self._automatic = [skill for skill in self.skills if not skill.manual_only]
        lone = self.is_lone = len(self.skills) == 1 and not self._has_record(self.skills[0])
        self._always = [skill for skill in self._automatic if lone or is_always_used(skill)]
        self._optional = [] if lone else [skill for skill in self._automatic if not is_always_used(skill)]
        self._learned = {
            name for name, links in self._links.items() if any(link.group for link in links.values())
        }
        self._has_unlearned = any(skill.name not in self._learned for skill in self._optional)
        self._unlinked = [skill for skill in self._optional if not self._links[skill.name]]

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

    def prepare(self, requests: Iterable[str]) -> None:
        """Embed many requests at once, for `select` on this and any later index."""
        if self._unlinked and not self._embeddings:
            from openclaw_skill.skills.meaning import prepare

            prepare(map(excerpt, requests))

    def overlaps(self, least: float = OVERLAP) -> list[tuple[Skill, Skill, float]]:
        """Skills that are ranked by their English descriptions, in pairs that are alike. The likest first."""
        pairs = self._meanings.overlaps(least) if len(self._unlinked) > 1 else []
        ordered = sorted(pairs, key=lambda pair: -pair[2])
        return [(self._unlinked[one], self._unlinked[other], cosine) for one, other, cosine in ordered]

    def nearest(self, request: str, limit: int = MAX_SINGLES) -> SkillSet:
        """The skills that are most like the request, whether they fit it or not. Never manual-only ones."""
        matches = self._automatic_meanings.search(excerpt(request), limit, least=-1)
        fitting = self._ranked(excerpt(request))  # also in languages that the model cannot read
        skills = [*map(_whole, fitting), *(self._automatic[match.document] for match in matches)]
        return SkillSet(list({skill.name: skill for skill in skills}.values())[:limit])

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
        if not (request and self._has_unlearned):
            return []
        if matches := self._search_raw_paths(request, 1):
            return self._raw_paths[matches[0].document].skills
        if self._embeddings:
            return within_room(self._singles(self._search_embedded(request, MAX_SINGLES)), DOUBTFUL_ROOM)
        matches = self._meanings.search(request, MAX_SINGLES) if self._unlinked else []
        by_meaning = [self._unlinked[match.document] for match in _close(matches)]
        by_words = self._singles(self._search_words(request))
        linked = [skill for skill in by_words if self._links[skill.name]]
        skills = list({skill.name: skill for skill in (*linked, *by_meaning, *by_words)}.values())
        is_firm = matches and matches[0].score >= FIRM_SCORE
        return within_room(skills[:MAX_SINGLES], FIRM_ROOM if is_firm else DOUBTFUL_ROOM)

    def _singles(self, matches: "list[Match]") -> list[Skill]:
        """Learned skills were ranked too, so that a poor match does not come first for want of a rival."""
        close = (self._optional[match.document] for match in _close(matches))
        return sorted((skill for skill in close if skill.name not in self._learned), key=self._earliest_step)

    def _search_words(self, request: str) -> "list[Match]":
        """Words alone decide what the model cannot read: hashes, and languages other than English."""
        from openclaw_skill.skills.encoder import encoder

        if not self._unlinked or not encoder().can_read(request):
            return self._words.search(marks(request), MAX_SINGLES)
        return self._words.search(marks(request), MAX_SINGLES, self._unread) if len(self._unread) else []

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
            return _by_embeddings(documents, least, self._embeddings)
        return _by_words([list(map(marks, texts)) for texts in documents], least)

    @cached_property
    def _meanings(self) -> "MeaningRanker":
        return _by_model(self._unlinked)

    @cached_property
    def _automatic_meanings(self) -> "MeaningRanker":
        return _by_model(self._automatic)

    @cached_property
    def _unread(self) -> "NDArray[np.intp]":
        """The places in `_optional` of the skills that the model does not rank."""
        import numpy as np

        read = {self._unlinked[number].name for number in self._meanings.readable}
        return np.flatnonzero([skill.name not in read for skill in self._optional])

    @cached_property
    def _words(self) -> "WordRanker":
        from openclaw_skill.skills.ranking import WordRanker

        return WordRanker([self._hashed_about(skill) for skill in self._optional], self._least_likeness())

    @cached_property
    def _search_embedded(self) -> Search:
        assert self._embeddings
        return _by_embeddings(
            list(map(self._about, self._optional)), self._least_likeness(), self._embeddings
        )

    @cached_property
    def _search_subtasks(self) -> Search:
        """By words even with embeddings, since a learned subtask is only hashes."""
        documents = [[subtask_words(skill)] for skill in self._automatic]
        return _by_words(documents, [SUBTASK_LIKENESS] * len(documents), plain_marks)

    def _least_likeness(self) -> list[float]:
        return [LEARNED_LIKENESS if self._links[s.name] else DESCRIBED_LIKENESS for s in self._optional]

    def _about(self, skill: Skill) -> list[str]:
        requests = (text for link in self._links[skill.name].values() for text in link.requests)
        texts = [skill.name.replace("-", " "), skill.description, excerpt(skill.metadata.get(SUBTASK, ""))]
        return list(filter(None, dict.fromkeys([*texts, *requests])))

    def _hashed_about(self, skill: Skill) -> list[Set[str]]:
        requests = (each for link in self._links[skill.name].values() for each in link.hashed_requests())
        return [*map(marks, self._about(skill)), *requests]


def _whole(skill: Skill) -> Skill:
    return skill if skill.room is None else replace(skill)


def _close(matches: "list[Match]") -> "list[Match]":
    return [match for match in matches if match.score >= RUNNER_UP_SHARE * matches[0].score]


# The rankers are imported late: a run with one skill never ranks, and need not wait for NumPy.
def _by_words(
    documents: Sequence[Sequence[Set[str]]], least: Sequence[float], read: Callable[[str], Set[str]] = marks
) -> Search:
    if not documents:
        return lambda *_: []
    from openclaw_skill.skills.ranking import WordRanker

    ranker = WordRanker(documents, least)
    return lambda request, limit: ranker.search(read(request), limit)


def _by_model(skills: Sequence[Skill]) -> "MeaningRanker":
    from openclaw_skill.skills.meaning import MeaningRanker

    return MeaningRanker(skills)


def _by_embeddings(
    documents: Sequence[Sequence[str]], least: Sequence[float], embeddings: "Embeddings"
) -> Search:
    if not documents:
        return lambda *_: []
    from openclaw_skill.skills.ranking import EmbeddingRanker

    return EmbeddingRanker(documents, least, embeddings).search
