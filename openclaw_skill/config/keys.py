"""What the file may hold, and the errors that name what it may not."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any

from openclaw_skill.errors import InputError

COMMANDS = (
    *("demo", "eval", "audit", "compare", "optimize", "search", "learn", "triggers", "tasks"),
    *("sample", "report", "export", "apply", "train.sft", "train.csrl", "train.export"),
)
# The option that each role fills.
ROLES = {
    "target": "model",
    "optimizer": "optimizer",
    "synthesizer": "synthesizer",
    "judge": "judge",
    "skill_judge": "skill_judge",
    "user": "user_model",
    "finisher": "finisher",
}
COLUMNS = ("question_column", "answer_column", "answers_column", "context_column", "id_column")
# The options that mean the same in every command that has them, which [defaults] may therefore set.
SHARED: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("model", "skill_judge"), (str, list)),
    **dict.fromkeys(("optimizer", "synthesizer", "judge", "user_model", "finisher", "agent"), (str,)),
    **dict.fromkeys((*COLUMNS, "verifier", "environment", "skill", "library", "preset"), (str,)),
    **dict.fromkeys(("sandbox", "ray", "on_interrupt"), (str,)),
    **dict.fromkeys(("max_rollouts", "max_tokens", "concurrency", "seed", "sample"), (int,)),
    **dict.fromkeys(("max_cost", "max_seconds"), (float, int)),
    **dict.fromkeys(("json", "reuse", "network", "no_judge", "task_skills", "dry_run"), (bool,)),
}
_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", dict: "a table"}


def refuse_unknown(keys: Iterable[str], known: Collection[str], where: str) -> None:
    for key in keys:
        if key not in known:
            near = difflib.get_close_matches(key, known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(sorted(known))}"
            raise InputError(f"unknown key {key!r} in {where}: {hint}")


def typed(value: Any, kinds: tuple[type, ...], where: str) -> Any:
    """The error leaves out the value, which may be a key that was pasted in the wrong place."""
    if type(value) not in kinds:
        raise InputError(f"{where} must be {_KINDS[kinds[0]]}")
    return value
