"""The checker's corrections themselves, chosen so that few of them cover much. It needs no model."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from openclaw_skill.graphs.skillopt.cases import Case, quotes
from openclaw_skill.graphs.skillopt.proposers.answers import brief
from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.views import fill, within
from openclaw_skill.skills.edits import Edit
from openclaw_skill.skills.words import spelled_words
from openclaw_skill.tasks import Task

T = TypeVar("T")
_TOKENS = 1200
_CORRECTION_CHARACTERS = 500
_LABEL_WORDS = 3  # as in "The answer was"
_LONGEST_LABEL = 8  # words, with those around it
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n")


class Corrections(Proposer):
    name = "corrections"
    reads = "batch"
    weight = 3
    needs_model = False
    refits = True

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        return corrections_recur(cases)

    async def propose(self, briefing: Briefing) -> Draft:
        cases, scrub = _distinct([case for case in briefing.cases if correction_of(case)]), briefing.scrub
        requests = _own_parts([_request(case, briefing.train[case.task_id]) for case in cases])
        entries = [
            fill(
                "answered" if correction_of(case) == case.answer else "corrected",
                request=brief(request, scrub),
                correction=brief(correction_of(case), scrub, _CORRECTION_CHARACTERS),
            )
            for case, request in zip(cases, requests, strict=True)
        ]
        fresh = [entry for entry in dict.fromkeys(entries) if entry not in briefing.skill.body]
        if not (chosen := within(by_coverage(fresh, str), _TOKENS)):
            return Draft([])
        return Draft([Edit("append", fill("corrections", entries="\n\n".join(chosen)))])


def correction_of(case: Case) -> str:
    """What a failure should have been, as far as its feedback or its task says."""
    if not case.failed:
        return ""
    feedback = case.feedback.removeprefix(case.cause).strip()
    if case.answer and case.answer not in feedback:
        # With the right answer in its reply, it failed another check, which the feedback speaks of.
        was_answered = bool(case.messages) and quotes(case.messages[-1].text, case.answer)
        return feedback if was_answered and case.calls and feedback else case.answer
    says_more = len(feedback.split()) > len(case.answer.split()) + _LABEL_WORDS
    return feedback if says_more else case.answer


def corrections_recur(cases: Sequence[Case]) -> bool:
    """Whether one task's correction is likely to bear on another: a third share a word with another."""
    words = [set(spelled_words(text)) for case in cases if (text := correction_of(case))]
    uses = Counter(word for found in words for word in found)
    sharing = [found for found in words if any(uses[word] > 1 for word in found)]
    return bool(sharing) and 3 * len(sharing) >= len(words)


def by_coverage(items: Sequence[T], text_of: Callable[[T], str]) -> Iterator[T]:
    """Next is always the one that adds most for its length. A word counts by how many use it, once."""
    words = [set(spelled_words(text_of(item))) for item in items]
    lengths = [len(text_of(item)) + 1 for item in items]
    worth = Counter(word for found in words for word in found)
    left = list(range(len(items)))
    while left:
        left.remove(
            best := max(left, key=lambda n: sum(worth[word] for word in words[n]) / lengths[n] ** 0.5)
        )
        yield items[best]
        for word in words[best]:
            worth[word] = 0


def _request(case: Case, task: Task) -> str:
    return case.request if task.conversation else task.prompt


def _distinct(cases: Sequence[Case]) -> list[Case]:
    """A long correction is shown once. A label comes with each request, which shows what it covers."""
    texts = [correction_of(case) for case in cases]
    is_label = [len(text.split()) <= _LONGEST_LABEL for text in texts]
    return [case for n, case in enumerate(cases) if is_label[n] or texts[n] not in texts[:n]]


def _own_parts(requests: Sequence[str]) -> list[str]:
    """Without the sentences that all of them have, such as instructions or a list of labels."""
    sentences = [_SENTENCE.split(request) for request in requests]
    shared = set.intersection(*map(set, sentences)) if len(set(requests)) > 2 else set()
    own = (" ".join(one for one in parts if one not in shared) for parts in sentences)
    return [text or request for text, request in zip(own, requests, strict=True)]
