"""A job's folder: its checkpoints while it runs, then the trained model."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout

from openclaw_skill.errors import FatalError, InputError

VERSION = 1
RECORD = "training.json"


@dataclass(frozen=True)
class TrainResult:
    folder: Path
    settings: dict[str, Any]
    history: list[dict[str, float]]  # what was logged, step by step

    @property
    def model(self) -> str:
        """The spec under which `evaluate` and the others take the trained model."""
        return f"local:{self.folder}"

    def to_json(self) -> dict[str, Any]:
        return {"model": self.model, "folder": str(self.folder), **_contents(self)}

    def __str__(self) -> str:
        if not self.history:
            return f"Trained {self.model}"
        measure = "reward" if "reward" in self.history[0] else "loss"
        values = [step[measure] for step in self.history if measure in step]
        quarter = max(1, len(values) // 4)
        change = f"{measure} {fmean(values[:quarter]):.3f} -> {fmean(values[-quarter:]):.3f}"
        return f"Trained {self.model} in {self.history[-1]['step']} steps (training {change})"


class Output:
    """The same job resumes in its folder. Any other job is refused there, so no model is overwritten."""

    def __init__(self, folder: str | Path, job: str) -> None:
        self.folder, self.job = Path(folder).expanduser(), job
        self.scratch = self.folder / "in-progress"
        self._lock = FileLock(self.scratch / "lock")
        self.record = self._read()
        if self.record is None and self.folder.exists():
            if not self.folder.is_dir() or any(self.folder.iterdir()):
                raise InputError(
                    f"{self.folder} is not an empty folder: choose another for the trained model"
                )
        elif self.record and self.record["job"] != job and (self.result or self.checkpoint):
            raise InputError(
                f"{self.folder} holds a job with other data or settings: choose another folder, or delete it"
            )

    @property
    def result(self) -> TrainResult | None:
        if self.record and "history" in self.record:
            return TrainResult(self.folder, self.record["settings"], self.record["history"])
        return None

    @property
    def checkpoint(self) -> str | None:
        """The newest one that was written to its end."""
        complete = [path.parent for path in self.scratch.glob("checkpoint-*/trainer_state.json")]
        return str(max(complete, key=lambda path: int(path.name.partition("-")[2]))) if complete else None

    def begin(self) -> None:
        busy = FatalError(f"another job is using {self.folder}: wait for it, or choose another folder")
        if self._read() != self.record:  # while our model loaded
            raise busy
        try:
            self.scratch.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise busy from None
        except OSError as error:
            raise FatalError(f"cannot write to {self.folder}: {error}") from None
        self._write({})

    def finish(self, result: TrainResult) -> None:
        self._write(_contents(result))
        self.close()
        shutil.rmtree(self.scratch)

    def close(self) -> None:
        self._lock.release()

    def _read(self) -> dict[str, Any] | None:
        path = self.folder / RECORD
        if not path.is_file():
            return None
        try:
            record: dict[str, Any] = json.loads(path.read_bytes())
            if record["version"] == VERSION:
                return record
        except (ValueError, LookupError, TypeError):
            pass
        raise InputError(f"{path} is not a training record of version {VERSION}")

    def _write(self, contents: dict[str, Any]) -> None:
        draft = self.scratch / RECORD
        draft.write_text(json.dumps({"version": VERSION, "job": self.job, **contents}, indent=1))
        draft.replace(self.folder / RECORD)


def _contents(result: TrainResult) -> dict[str, Any]:
    return {"settings": result.settings, "history": result.history}
