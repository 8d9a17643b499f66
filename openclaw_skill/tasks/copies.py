"""Which tasks are near copies of each other, and which merely share a template.

Each task is compared only with those before it, so a later row can join groups but never part one.
"""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass

from openclaw_skill.tasks.marks import conversation_texts, folded, settings_of, task_mark
from openclaw_skill.tasks.task import Task
from openclaw_skill.unspaced import UNSPACED

_WORD = re.compile(rf"[^\W{UNSPACED}]+|[{UNSPACED}]")  # without spaces, a character is a word
_NEAR = 0.8  # Jaccard similarity of word triples
_NEAR_IF_LONG, _LONG = 0.6, 20  # with this many triples in common, less is enough
_NEAR_DATA = 0.7  # of what the shorter of two tasks adds to their template
_PASSAGE = 5  # this many words replaced in a row are other data, not an edit
_CANDIDATES = 3  # the earlier tasks that a task is compared with
_LONGEST_FILE = 20_000  # characters; longer files are compared whole
_FEW = 3  # copies of one text that never make it a template


@dataclass(frozen=True)
class Copies:
    """Tasks are named by their positions."""

    marks: list[str]
    groups: list[int]  # for each task, the first of its group
    originals: list[int]  # the tasks that copied nothing before them: one or more in each group


def find_copies(tasks: Sequence[Task]) -> Copies:
    marks = list(map(task_mark, tasks))
    finder = _Finder(tasks)
    first_with: dict[str, int] = {}
    originals = []
    for index, mark in enumerate(marks):
        if first_with.setdefault(mark, index) != index:
            finder.join(first_with[mark], index)
        elif not finder.add(index):
            originals.append(index)
    return Copies(marks, list(map(finder.leader, range(len(tasks)))), originals)


@dataclass(slots=True)
class _Wording:
    triples: Collection[int]
    own: Collection[int]  # those that no earlier task has, less any that proved to be a template
    facts: int  # a hash of what a near copy cannot change
    copies: int = 0
    template: Collection[int] = ()  # those that every different task like it has too


class _Finder:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks
        self._leaders = list(range(len(tasks)))
        self._wordings: dict[int, _Wording] = {}
        self._first_holder: dict[int, int] = {}
        self._settings: dict[int, str] = {}
        self._family_sizes: Counter[str] = Counter()
        # By `_scope`: each text that is taken for a template only because it fills the set, and its tasks.
        self._presumed: dict[str | None, dict[int, list[int]]] = defaultdict(dict)

    def leader(self, index: int) -> int:
        leaders = self._leaders
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    def join(self, *indices: int) -> None:
        leaders = set(map(self.leader, indices))
        first = min(leaders)
        for leader in leaders:
            self._leaders[leader] = first

    def add(self, index: int) -> bool:
        """Whether the task joined an earlier one."""
        family = self._tasks[index].family
        self._family_sizes[family] += 1
        joined = False
        for source in list(self._sources(index)):
            self._wordings[source].copies += 1
            if self._fills_the_set(source):
                self._presumed[self._scope(source)].setdefault(source, []).append(index)
            else:
                self.join(source, index)
                joined = True
        for presumed in (self._presumed[None], self._presumed[family]):
            for source in [source for source in presumed if not self._fills_the_set(source)]:
                self.join(source, *presumed.pop(source))
        return joined

    def _scope(self, index: int) -> str | None:
        return None if self._tasks[index].answers else self._tasks[index].family

    def _fills_the_set(self, source: int) -> bool:
        """With one answer, a template is in every task. Without answers, in a third of its family."""
        copies, family = self._wordings[source].copies, self._scope(source)
        needed = len(self._wordings) if family is None else self._family_sizes[family] / 3
        return copies >= _FEW and copies + 1 >= needed

    def _sources(self, index: int) -> Iterator[int]:
        """The earlier tasks that this one nearly copies. They are among the first to use its wording."""
        task = self._tasks[index]
        words = _words(task)
        triples = _triples(words)
        own = triples.difference(self._first_holder)
        holders = Counter(map(self._first_holder.__getitem__, triples - own))
        self._first_holder.update(dict.fromkeys(own, index))
        facts = self._facts(task)
        self._wordings[index] = _Wording(array("q", triples), array("q", own), facts)
        candidates = sorted(holders, key=lambda holder: (-holders[holder], holder))[:_CANDIDATES]
        for source in candidates:
            earlier, other = self._wordings[source], self._tasks[source]
            if 2 * len(triples.intersection(earlier.own)) < len(earlier.own):
                continue
            if earlier.facts == facts:
                template = self._wordings[candidates[0]].template
                if not _near(triples, earlier.triples) or not _near_beyond(
                    template, triples, earlier.triples
                ):
                    continue
                if _same_data(task, words, other):
                    yield source
                    continue
            # Two different tasks, so what they share is a template.
            earlier.own = [triple for triple in earlier.own if triple not in triples]
            earlier.template = array("q", triples.intersection(earlier.template or earlier.triples))
            self._presumed[self._scope(source)].pop(source, None)

    def _facts(self, task: Task) -> int:
        expected = frozenset(map(folded, task.answers)) or self._described(task.verifier)
        whole = frozenset(content for content in task.files.values() if not _is_short_text(content))
        numbers = tuple(re.findall(r"\d+", _beyond_prompt(task)))
        return hash((expected, whole, numbers, tuple(task.pictures), self._described(task.environment)))

    def _described(self, value: object) -> str:
        if id(value) not in self._settings:
            self._settings[id(value)] = repr(settings_of(value))
        return self._settings[id(value)]


def _is_short_text(content: str | bytes) -> bool:
    return isinstance(content, str) and len(content) <= _LONGEST_FILE


def _beyond_prompt(task: Task) -> str:
    files = (str(content) for _, content in sorted(task.files.items()) if _is_short_text(content))
    return " ".join(
        [*(turn.prompt for turn in task.turns[1:]), task.setup, *files, *conversation_texts(task)]
    )


def _words(task: Task) -> list[str]:
    return _words_in(f"{task.prompt} {_beyond_prompt(task)}")


def _words_in(text: str) -> list[str]:
    return _WORD.findall(text.casefold()) or text.split()


def _triples(words: Sequence[str]) -> set[int]:
    return set(map(hash, zip(words, words[1:], words[2:], strict=False))) or {hash(tuple(words))}


def _near(triples: Set[int], others: Collection[int]) -> bool:
    shared = sum(1 for triple in others if triple in triples)
    return shared >= (_NEAR_IF_LONG if shared >= _LONG else _NEAR) * (len(triples) + len(others) - shared)


def _near_beyond(template: Collection[int], triples: Set[int], others: Collection[int]) -> bool:
    ours, theirs = set(triples).difference(template), set(others).difference(template)
    return len(ours & theirs) >= _NEAR_DATA * min(len(ours), len(theirs))


def _same_data(task: Task, words: list[str], other: Task) -> bool:
    """A long prompt must not hide that the rest differs, or that one passage of it was replaced."""
    if not _near(*(_triples(_words_in(_beyond_prompt(each))) for each in (task, other))):
        return False
    ours, theirs = words, _words(other)
    for _ in ("start", "end"):
        pairs = enumerate(zip(ours, theirs, strict=False))
        same = next((at for at, (our, their) in pairs if our != their), min(len(ours), len(theirs)))
        ours, theirs = ours[same:][::-1], theirs[same:][::-1]
    shorter = min(ours, theirs, key=len)
    return len(shorter) < _PASSAGE or 2 * len(set(ours) & set(theirs)) >= len(set(shorter))
