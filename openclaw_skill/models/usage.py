"""Calls, tokens and money, by model and role."""

import operator
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

_adding = threading.Lock()  # a user's agent calls its model from threads


class UsageRow(NamedTuple):
    """It is stored as a list, which in format 1 ends with `output_tokens`."""

    model: str
    role: str
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0  # of the input, read from the provider's cache
    cache_write_tokens: int = 0  # of the input
    reasoning_tokens: int = 0  # of the output
    cost: float | None = None  # dollars; None without a price


_COUNTS = UsageRow._fields[2:-1]


@dataclass
class Usage:
    whole: "Usage | None" = None  # is told of everything that this part of it is
    counts: dict[tuple[str, str], UsageRow] = field(default_factory=dict)

    def add(self, *values: Any) -> None:
        """Takes the fields of a `UsageRow`."""
        row = UsageRow(*values)
        with _adding:
            old = self.counts.get(row[:2])
            self.counts[row[:2]] = _sum(old, row) if old else row
        if self.whole:
            self.whole.add(*row)

    @property
    def rows(self) -> list[UsageRow]:
        return sorted(self.counts.values())

    @property
    def tokens(self) -> int:
        return sum(row.input_tokens + row.output_tokens for row in self.rows)

    def to_json(self, replayed: "Usage | None" = None) -> dict[str, object]:
        """`replayed` is the part of it that came from the run folder."""
        rows, again = self.rows, replayed.counts if replayed else {}
        by_model = [{"model": row.model, "role": row.role, **_totals([row], again)} for row in rows]
        return {**_totals(rows, again), "by_model": by_model}


def summed(rows: Iterable[Sequence[Any]]) -> list[UsageRow]:
    """Stored rows, added up by model and role. Those with a price stay apart from those without."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[0], row[1], len(row) == len(UsageRow._fields) and row[-1] is not None].append(row)
    totals = []
    for (model, role, is_priced), group in groups.items():
        columns = list(zip_longest(*group, fillvalue=0))[2:]
        totals.append(UsageRow(model, role, *map(sum, columns if is_priced else columns[: len(_COUNTS)])))
    return totals


def total_cost(rows: Iterable[Sequence[Any]]) -> float | None:
    """None if any of them has no price, since a part would be taken for the whole."""
    costs = [UsageRow(*row).cost for row in rows]
    return None if None in costs else round(sum(filter(None, costs), 0.0), 10)


def dollars(amount: float) -> str:
    """In cents, or with two figures where cents would hide it."""
    whole, _, decimals = (f"{float(f'{amount:.2g}'):.10f}" if amount < 0.1 else f"{amount:,.2f}").partition(
        "."
    )
    return f"${whole}.{decimals.rstrip('0'):0<2}"


def _sum(a: UsageRow, b: UsageRow) -> UsageRow:
    cost = None if a.cost is None or b.cost is None else a.cost + b.cost
    return UsageRow._make((a.model, a.role, *map(operator.add, a[2:-1], b[2:-1]), cost))


def _totals(rows: Sequence[UsageRow], replayed: Mapping[tuple[str, str], UsageRow]) -> dict[str, object]:
    again = [replayed[row[:2]] for row in rows if row[:2] in replayed]
    cost = total_cost(rows) if rows else None  # with no call seen, an agent may still have made some
    return {
        **{name: sum(getattr(row, name) for row in rows) for name in _COUNTS},
        "cost": cost,
        "reused_calls": sum(row.calls for row in again),
        "reused_cost": None if cost is None else total_cost(again),
    }
