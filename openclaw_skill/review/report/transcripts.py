"""Rollouts in groups by outcome, and their transcripts cut to a size that keeps the page quick."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from langchain_core.messages import BaseMessage

from openclaw_skill.rollouts import Json, Rollout, RunStore
from openclaw_skill.tasks.transcript import shorten

_PART_CHARACTERS = 2000
_PARTS = 30
_SPEAKERS = {"human": "user", "ai": "agent", "tool": "result"}


@dataclass
class Group:
    """Each item is one rollout, or a task's two rollouts without and with the skills."""

    title: str
    tone: str
    with_transcripts: int  # the rest are only named
    items: list[Sequence[Rollout]] = field(default_factory=list)


def compared(store: RunStore, pairs: Sequence[Sequence[str]]) -> list[Group]:
    fixed, broken = Group("Fixed", "good", 200), Group("Broken", "bad", 200)
    failing, passing = Group("Still failing", "plain", 50), Group("Still passing", "plain", 20)
    for before, after in (map(store.rollout, pair) for pair in pairs):
        if before.score is not None and after.score is not None:
            same = passing if after.score == 1 else failing
            group = fixed if after.score > before.score else broken if after.score < before.score else same
            group.items.append((before, after))
    return [fixed, broken, failing, passing]


def by_outcome(rollouts: Sequence[Rollout]) -> list[Group]:
    failed, partial = Group("Failed", "bad", 200), Group("Partly right", "plain", 100)
    passed = Group("Passed", "good", 50)
    for rollout in rollouts:
        if rollout.score is not None:
            (passed if rollout.score == 1 else partial if rollout.score else failed).items.append((rollout,))
    return [failed, partial, passed]


def breakdown(tasks: Sequence[Json]) -> dict[str, list[tuple[str, int, float]]]:
    """An evaluation's mean score for each family and each criterion, where there are several."""
    values: dict[str, dict[str, list[float]]] = {"Family": defaultdict(list), "Criterion": defaultdict(list)}
    for task in tasks:
        if task["score"] is not None:
            values["Family"][task["family"] or "other"].append(task["score"])
            for criterion, value in task["details"].items():
                values["Criterion"][criterion].append(value)
    return {
        title: [(name, len(scores), fmean(scores)) for name, scores in named.items()]
        for title, named in values.items()
        if len(named) > 1
    }


def parts(messages: Sequence[BaseMessage]) -> list[tuple[str, str]]:
    """Speaker and text. A long conversation loses its middle."""
    found = [(speaker, shorten(text, _PART_CHARACTERS)) for m in messages for speaker, text in _said(m)]
    if len(found) > _PARTS:
        found[_PARTS // 2 : -_PARTS // 2] = [("gap", f"{len(found) - _PARTS} more messages")]
    return found


def _said(message: BaseMessage) -> Iterator[tuple[str, str]]:
    calls, broken = getattr(message, "tool_calls", ()), getattr(message, "invalid_tool_calls", ())
    pictures = "".join("[picture]\n" for block in message.content_blocks if block["type"] == "image")
    if message.text or pictures or not (calls or broken):
        yield _SPEAKERS.get(message.type, message.type), pictures + message.text
    for call in calls:
        arguments = (
            f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for name, value in call["args"].items()
        )
        yield "call", "\n".join([call["name"], *arguments])
    for call in broken:
        yield "call", f"{call['name']} (malformed)\n{call['args']}"
