"""Calls and tokens, by model and role."""

from dataclasses import dataclass, field

UsageRow = tuple[str, str, int, int, int]  # model, role, calls, input tokens, output tokens


@dataclass
class Usage:
    counts: dict[tuple[str, str], tuple[int, int, int]] = field(default_factory=dict)

    def add(self, model: str, role: str, calls: int, input_tokens: int, output_tokens: int) -> None:
        old = self.counts.get((model, role), (0, 0, 0))
        self.counts[model, role] = (old[0] + calls, old[1] + input_tokens, old[2] + output_tokens)

    @property
    def rows(self) -> list[UsageRow]:
        return [(*key, *counts) for key, counts in sorted(self.counts.items())]

    @property
    def tokens(self) -> int:
        return sum(sent + received for _, sent, received in self.counts.values())

    def to_json(self) -> dict[str, object]:
        names = ("model", "role", "calls", "input_tokens", "output_tokens")
        rows = self.rows
        totals = {name: sum(int(row[i]) for row in rows) for i, name in enumerate(names) if i >= 2}
        return {**totals, "by_model": [dict(zip(names, row, strict=True)) for row in rows]}
