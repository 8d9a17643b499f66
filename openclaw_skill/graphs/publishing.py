"""What every method does so that a skill can be published: scrub it, name it and say what it is for."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import Skill, skill_name
from openclaw_skill.skills.links import subtask_record
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.skills.scope import Scope, calibrated_scope, topic_words
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.generated import GENERATED

_TASKS_READ = 50  # tasks share their settings, and each transcript is read when it is used
_VAGUE = re.compile(r"(task|data|dataset|question|eval|example|case|row|test|train|split|file|\.)s?|\.\.|")


def read_task(scrub: Scrubber, task: Task) -> None:
    for turn in task.turns:
        scrub.read(turn.prompt, turn.prompt)
    scrub.read(task.setup, task.setup)
    scrub.read_files(task.files)


def scrubber_for(tasks: Sequence[Task], own: Skill | None = None) -> Scrubber:
    scrub = Scrubber(own)
    for task in tasks[:_TASKS_READ]:
        read_task(scrub, task)
    return scrub


def scrubber_after(store: RunStore, task: Task, rollouts: Iterable[str]) -> Scrubber:
    """One that knows the secrets which came up in these rollouts of a task."""
    scrub = scrubber_for([task])
    for key in rollouts:
        scrub.read_messages(store.messages(key))
        scrub.read(store.rollout(key).feedback)
    return scrub


def scope_of(train: Sequence[Task], val: Sequence[Task]) -> Scope:
    return calibrated_scope(_prompts(train), _prompts(val), scrubber_for(train))


def group_of(train: Sequence[Task], owner: str = "") -> str:
    """What the paths that are learned together from these tasks have in common."""
    return fingerprint(sorted(_prompts(train)), owner)[:12]


def new_skill(source: str, train: Sequence[Task]) -> Skill:
    """A blank skill for the whole of these tasks. `source` is their path or name, if they have one."""
    scrub = scrubber_for(train)
    topic = topic_words(_prompts(train), scrub)
    subject = _subject(scrub(source, placeholder="")) or " ".join(topic[:2])
    name = skill_name(subject or f"tasks {group_of(train)[:6]}")
    kind = " ".join(word for word in name.split("-") if subject and not _VAGUE.fullmatch(word))
    description = f"How to handle {kind} requests." if kind else "How to handle one kind of request."
    if topic:
        description += f" Use it when a request has words like {', '.join(topic)}."
    return Skill(name, description, metadata=subtask_record(" ".join(topic)))


def _subject(source: str) -> str:
    """billing/tasks.csv gives "billing tasks". A home folder has a person's name, so it is passed over."""
    if source.startswith(GENERATED):
        return ""
    path = Path(source)
    if not _VAGUE.fullmatch(path.stem.lower()):
        return path.stem
    for folder in path.parents:
        if folder == Path.home() or folder.parent.name in ("home", "Users") or folder.name == "~":
            break
        if not _VAGUE.fullmatch(folder.name.lower()):
            return f"{folder.name} {path.stem}"
    return ""


def _prompts(tasks: Sequence[Task]) -> list[str]:
    return [task.prompt for task in tasks]
