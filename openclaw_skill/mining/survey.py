"""One pass over all conversations, to find the interactions that are worth a task."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from openclaw_skill.mining.conversation import Conversation, Exchange
from openclaw_skill.mining.interactions import Interaction, gist_of, interactions_in, likeness
from openclaw_skill.mining.task_file import TaskFile
from openclaw_skill.skills.privacy import Scrubber

KINDS = ("corrected", "mended", "liked", "recurring")  # the most telling first
_SECOND_THOUGHT = re.compile(
    r"(?!.*\b(?:always|never|we|our|must|should)\b)\W*(?:actually|sorry|oops|I meant|on second thought)",
    re.IGNORECASE | re.DOTALL,
)
_ALIKE = 0.5
_RIVALS = 20  # families that are remembered for each word, which keeps the pass linear
_MOST_ACTIONS, _MOST_CHARACTERS = 60, 300_000


@dataclass(slots=True)
class RequestGroup:
    """Requests that are like the first of them."""

    gist: frozenset[str]
    shared: frozenset[str]  # the words that all have
    size: int = 0
    name: str = ""


@dataclass(frozen=True, slots=True)
class Lead:
    """Where to find an interaction again."""

    id: str
    source: str
    conversation: Conversation
    time: str
    kind: str
    group: RequestGroup


@dataclass
class LeadSurvey:
    """Its scrubber has skimmed every conversation, since one may name a secret that another uses."""

    scrubber: Scrubber = field(default_factory=Scrubber)
    read: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)
    leads: list[Lead] = field(default_factory=list)
    _groups: dict[frozenset[str], RequestGroup] = field(default_factory=dict)
    _by_word: dict[str, list[RequestGroup]] = field(default_factory=lambda: defaultdict(list))

    def group_of(self, request: str) -> RequestGroup:
        if (gist := gist_of(request)) not in self._groups:
            rivals = (group for word in sorted(gist) for group in self._by_word[word][-_RIVALS:])
            nearest = max(rivals, key=lambda group: likeness(gist, group.gist), default=None)
            if nearest is None or likeness(gist, nearest.gist) < _ALIKE:
                nearest = RequestGroup(gist, gist)
                for word in gist:
                    self._by_word[word].append(nearest)
            nearest.shared &= gist
            self._groups[gist] = nearest
        return self._groups[gist]

    def scan(self, conversations: Iterable[Conversation], file: TaskFile, since: str = "") -> None:
        """Fills `leads`, best and then newest first, with what is new to `file` and no older than `since`."""
        found: dict[str, Lead] = {}
        for task in file.tasks:  # so that new tasks join the families that are there, as a person named them
            group = self.group_of(task.prompt)
            group.name, group.size = group.name or task.family, group.size + 1
        for conversation in conversations:
            for one in self._counted(conversation):
                time, group = one.exchanges[0].time, self.group_of(one.request)
                if one.id in found and len(one.exchanges) == 1:
                    continue
                group.size += 0 if one.id in found else 1
                if time and time < since:
                    continue
                if flaw := "already made into a task" if one.id in file.seen else _flaw(one):
                    self.passed_over[flaw] += 1
                else:
                    found[one.id] = Lead(one.id, one.source, conversation, time, _kind(one), group)
        for lead in sorted(found.values(), key=lambda lead: (lead.time, lead.source), reverse=True):
            if lead.kind == "recurring" and not (lead.group.size > 1 and lead.group.gist):
                self.passed_over["asked once, and went smoothly"] += 1
            else:
                self.leads.append(lead)
        self.leads.sort(key=lambda lead: KINDS.index(lead.kind))

    def _counted(self, conversation: Conversation) -> Iterator[Interaction]:
        def exchanges() -> Iterator[Exchange]:
            for number, exchange in enumerate(conversation.exchanges()):
                self.read.update(turns=1, tool_calls=len(exchange.actions), conversations=0 if number else 1)
                self.scrubber.skim(exchange.said)
                for action in exchange.actions:
                    self.scrubber.skim(action.result, action.command or str(action.args.get("path", "")))
                yield exchange

        return interactions_in(Conversation(conversation.source, exchanges))


def _kind(one: Interaction) -> str:
    last = one.exchanges[-1]
    if one.corrections:
        return "corrected"
    return "mended" if one.mend else "liked" if last.liked else "recurring"


def _flaw(one: Interaction) -> str:
    last, actions = one.exchanges[-1], one.actions
    if last.liked is False:
        return "rated badly, with no word on why"
    if any(_SECOND_THOUGHT.match(said) for said in one.corrections):
        return "the user changed the request"
    if not one.accepted_reply and not last.unsaid:
        return "never finished"
    return "too long for one task" if len(actions) > _MOST_ACTIONS or _size(one) > _MOST_CHARACTERS else ""


def _size(one: Interaction) -> int:
    texts: Sequence[str] = [text for a in one.actions for text in (a.result, a.original or "")]
    return len(one.request) + sum(map(len, texts))
