"""What `tasks` returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from openclaw_skill.graphs.result import Printable, describe_usage
from openclaw_skill.rollouts import Json


class Dropped(BaseModel):
    """Something that was tried as a task, and left out."""

    source: str
    request: str
    reason: str
    detail: str = ""


@dataclass(frozen=True)
class TasksResult(Printable):
    out: Path
    added: int
    total: int  # in the file
    splits: dict[str, int]  # of those added
    model_written: int
    need_judge: int
    dropped: list[Dropped] = field(repr=False)
    passed_over: dict[str, int]  # requests that were not tried, by reason
    read: dict[str, int]  # conversations, turns and tool_calls
    skipped: dict[str, int]  # records and files that could not be read, by reason
    usage: Json
    run: Path

    def to_json(self) -> Json:
        dropped = [one.model_dump() for one in self.dropped]
        return {**vars(self), "dropped": dropped, "out": str(self.out), "run": str(self.run)}

    def _table(self) -> Sequence[Sequence[object]]:
        rows = [(one.request, one.reason, one.detail) for one in self.dropped]
        return [("Dropped", "Reason", "Detail"), *rows] if rows else ()

    def __str__(self) -> str:
        shares = f" ({_listed(self.splits)})" if self.splits else ""
        lines = [f"added {self.added} tasks to {self.out}{shares}, for {self.total} in all"]
        if self.model_written:
            lines.append(f"{self.model_written} are model-written in whole or part: read them before use")
        if self.need_judge:
            lines.append(f"{self.need_judge} have a rubric, so other commands need --judge")
        lines += [
            f"{label}: {_listed(counts)}" for label in ("read", "skipped") if (counts := vars(self)[label])
        ]
        dropped = Counter(one.reason for one in self.dropped)
        for label, counts in (("dropped", dropped), ("passed over", Counter(self.passed_over))):
            lines += [f"{label} {count:,}: {reason}" for reason, count in counts.most_common()]
        return "\n".join([*lines, f"cost: {describe_usage(self.usage)}"])


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
