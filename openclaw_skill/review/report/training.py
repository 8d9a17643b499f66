"""What a trained model's folder says of its training."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from openclaw_skill.errors import InputError
from openclaw_skill.review.report import charts
from openclaw_skill.rollouts import Json, Rollout, RunStore

RECORD = "training.json"
_SAMPLES = 4  # from each of the first and the last batch


@dataclass(frozen=True)
class TrainingLog:
    name: str
    record: Json
    history: list[Json]

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            record = json.loads((folder / RECORD).read_bytes())
            # Until training ends, the trainer's checkpoints hold its log.
            states = [json.loads(state.read_bytes()) for state in folder.glob("*/*/trainer_state.json")]
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read the training record in {folder}: {error}") from None
        logs: list[list[Json]] = [state["log_history"] for state in states]
        return cls(folder.resolve().name, record, record.get("history") or max([[], *logs], key=len))

    @property
    def steps(self) -> int:
        return self.history[-1]["step"] if self.history else 0

    @property
    def curves(self) -> dict[str, Json]:
        base = [
            {"step": 0, "validation": row["validation/base"]}
            for row in self.history
            if "validation/base" in row
        ]
        names = "validation", "reward", "loss"
        return {
            name: curve for name in names if (curve := charts.training_curve([*base, *self.history], name))
        }


def samples(store: RunStore) -> list[tuple[int, Rollout]]:
    """A few rollouts from the start and the end, each with its step."""
    batches = list(store.records("batch").values())
    steps = {
        key: batch["step"] for batch in (*batches[:1], *batches[-1:]) for key in batch["rollouts"][:_SAMPLES]
    }
    found = store.find_rollouts(steps)
    return [(step, found[key]) for key, step in steps.items() if key in found]
