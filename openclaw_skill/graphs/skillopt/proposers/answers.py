"""Proposals that need no model: what the train split's answers look like, and worked examples."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeVar

from openclaw_skill.graphs.skillopt.cases import Case, deal, quotes
from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.views import fill, within
from openclaw_skill.skills.edits import Edit
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.transcript import shorten

T = TypeVar("T")
_MOST_LABELS = 50
_SHORT_ANSWER_WORDS = 8
_EXAMPLES_TOKENS = 450
_REQUEST_CHARACTERS = 240


class AnswerForm(Proposer):
    name = "form"
    reads = "batch"
    weight = 3
    needs_model = False

    async def propose(self, briefing: Briefing) -> Draft:
        return Draft(answer_form(briefing.train.values()))

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        return bool(answer_form(train.values()))


class WorkedExamples(Proposer):
    name = "examples"
    reads = "batch"
    weight = 3
    needs_model = False

    async def propose(self, briefing: Briefing) -> Draft:
        failed = [case.task_id for case in briefing.cases if case.failed]
        order = dict.fromkeys([*failed, *deal(list(briefing.train), 1, briefing.step, briefing.seed)])
        tasks = [briefing.train[task_id] for task_id in order if task_id not in briefing.screen]
        solved = [case for case in briefing.cases if not case.failed]
        return Draft(worked_examples(tasks, solved, briefing.skill.body, briefing.scrub))

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        return any(case.calls and not case.failed for case in cases) or any(map(_is_plain, train.values()))


def answer_form(train: Collection[Task]) -> list[Edit]:
    """A rule that states what all the answers have in common: a fixed set, or being short."""
    if not all(task.answers for task in train):
        return []
    answers = [task.answers[0] for task in train]
    if len(labels := sorted(set(answers))) <= min(_MOST_LABELS, len(answers) / 3):
        return [Edit("append", fill("form_labels", labels=", ".join(labels)))]
    lengths = sorted(len(answer.split()) for answer in answers)
    if (usual := lengths[len(lengths) * 3 // 4]) > _SHORT_ANSWER_WORDS:
        return []
    copied = sum(1 for task in train if quotes(task.prompt, task.answers[0])) >= 0.9 * len(train)
    return [Edit("append", fill("form_copied" if copied else "form_short", words=max(1, usual)))]


def worked_examples(tasks: Sequence[Task], solved: Sequence[Case], body: str, scrub: Scrubber) -> list[Edit]:
    """Successful tool use where there is some, or else tasks with their answers. Unlike ones go first."""
    families = {task.id: task.family for task in tasks}
    demonstrations = [
        (families.get(case.task_id, ""), text) for case in solved if (text := _demonstration(case, scrub))
    ]
    answered = ((task.answers[0], task) for task in tasks if _is_plain(task))
    # Written one by one, since few of the tasks will fit and scrubbing takes time.
    texts = _varied(demonstrations) if demonstrations else (_answered(t, scrub) for t in _varied(answered))
    if not (examples := within(_fresh(texts, body), _EXAMPLES_TOKENS)):
        return []
    name = "examples_used" if demonstrations else "examples"
    return [Edit("append", fill(name, examples="\n\n".join(examples)))]


def _is_plain(task: Task) -> bool:
    """Whether its answer follows from its words alone."""
    return bool(task.answers) and not (
        task.needs_sandbox or task.environment or task.pictures or task.conversation
    )


def _varied(examples: Iterable[tuple[str, T]]) -> Iterator[T]:
    """One of each kind, then a second of each, and so on."""
    seen: Counter[str] = Counter()
    rounds: dict[int, list[T]] = defaultdict(list)
    for kind, example in examples:
        rounds[seen[kind]].append(example)
        seen[kind] += 1
    return chain.from_iterable(rounds.values())


def _fresh(texts: Iterable[str], body: str) -> Iterator[str]:
    for text in texts:
        if text not in body:
            body += f"\n{text}"
            yield text


def _answered(task: Task, scrub: Scrubber) -> str:
    scrub.read(task.prompt)
    return fill("example", request=brief(task.prompt, scrub), reply=scrub(task.answers[0]))


def _demonstration(case: Case, scrub: Scrubber) -> str:
    actions = "\n".join(str(call) for call in case.calls if not call.failed)
    if not actions or len(actions) > 2 * _EXAMPLES_TOKENS:
        return ""
    return f"Request: {brief(case.request, scrub)}\n{scrub(actions)}"


def brief(text: str, scrub: Scrubber, characters: int = _REQUEST_CHARACTERS) -> str:
    """Scrubbed first: half of a key or an address would not be recognised."""
    return shorten(" ".join(scrub(text).split()), characters)
