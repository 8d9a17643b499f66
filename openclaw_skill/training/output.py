"""A job's folder: its checkpoints while it runs, then the trained model."""

import json
import logging
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NoReturn, Self

from filelock import FileLock, Timeout

from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.result import headline
from openclaw_skill.rollouts.statistics import Verdict

logger = logging.getLogger(__name__)

VERSION = 2
UNNAMED = 1  # the version whose jobs' names cannot be worked out any more
RECORD = "training.json"
_TELLING = "base", "learning_rate", "epochs", "batch_size", "lora_rank", "seed"
_CONTENTS = "settings", "history", "step", "test"


@dataclass(frozen=True)
class TrainResult:
    folder: Path
    settings: dict[str, Any]
    history: list[dict[str, float]]  # what was logged, step by step
    step: int | None = None  # whose weights were saved: the best in validation, or else the last
    test: dict[str, Any] = field(default_factory=dict)  # baseline, score, interval and verdict, if tested

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """The result of the finished job in a trained model's folder."""
        folder = Path(folder).expanduser()
        if "history" not in (record := _read(folder) or {}):
            raise InputError(f"{folder} holds no finished training job")
        return cls(folder, **{name: record[name] for name in _CONTENTS if name in record})

    @property
    def verdict(self) -> Verdict | None:
        """Of the trained model against its base on the test split. None without test tasks."""
        return self.test.get("verdict")

    @property
    def model(self) -> str:
        """The spec under which `evaluate` and the others take the trained model."""
        return f"local:{self.folder}"

    def to_json(self) -> dict[str, Any]:
        about = {"settings": self.settings, "history": self.history, "step": self.step}
        return {"model": self.model, "folder": str(self.folder), **about, "verdict": None, **self.test}

    def __str__(self) -> str:
        if not self.history:
            return f"Trained {self.model}"
        measure = "reward" if "reward" in self.history[0] else "loss"
        values = [step[measure] for step in self.history if measure in step]
        quarter = max(1, len(values) // 4)
        change = f"{measure} {fmean(values[:quarter]):.3f} -> {fmean(values[-quarter:]):.3f}"
        lines = [f"Trained {self.model} in {self.history[-1]['step']} steps (training {change})"]
        for logged in self.history:
            if logged["step"] == self.step and "validation" in logged:
                lines.append(f"Saved step {self.step}, the best in validation ({logged['validation']:.1%})")
        if test := self.test:
            lines.insert(
                0, headline(test["verdict"], test["baseline"], test["score"], test["interval"], test["tasks"])
            )
        return "\n".join(lines)


class Output:
    """The same job resumes in its folder. Any other job is refused there, so no model is overwritten."""

    def __init__(self, folder: str | Path, job: str) -> None:
        self.folder, self.job = Path(folder).expanduser(), job
        self.scratch = self.folder / "in-progress"
        self._lock = FileLock(self.scratch / "lock")
        self.rollouts = self.folder / "rollouts"
        self.record = _read(self.folder)
        if self.record is None and self.folder.exists():
            if not self.folder.is_dir() or any(self.folder.iterdir()):
                raise InputError(
                    f"{self.folder} is not an empty folder: choose another for the trained model"
                )
        elif self.record and self.record["version"] == VERSION and self._is_another_jobs:
            self._refuse()

    @property
    def _is_another_jobs(self) -> bool:
        record = self.record or {}
        return record.get("job") != self.job and bool("history" in record or self.checkpoint)

    def _refuse(self) -> NoReturn:
        raise InputError(
            f"{self.folder} holds a job with other data or settings: choose another folder, or delete it"
        )

    def result(self, settings: dict[str, Any]) -> TrainResult | None:
        if not self.record or "history" not in self.record:
            return None
        result = TrainResult.load(self.folder)
        if self._is_another_jobs:
            if any(settings[name] != result.settings[name] for name in _TELLING):
                self._refuse()
            logger.warning("%s was trained by version 0.2.0. Its data cannot be compared.", self.folder)
        return result

    def check_steps(self, steps: int) -> None:
        """The little by which a checkpoint of version 0.2.0 can be told from another job's."""
        if self._is_another_jobs and self.checkpoint:
            if json.loads(Path(self.checkpoint, "trainer_state.json").read_bytes())["max_steps"] > steps:
                self._refuse()
            logger.warning(
                "Resuming a checkpoint of version 0.2.0. Its data and settings cannot be compared."
            )

    @property
    def checkpoint(self) -> str | None:
        """The newest one that was written to its end."""
        complete = [path.parent for path in self.scratch.glob("checkpoint-*/trainer_state.json")]
        return str(max(complete, key=lambda path: int(path.name.partition("-")[2]))) if complete else None

    def begin(self) -> None:
        busy = FatalError(f"another job is using {self.folder}: wait for it, or choose another folder")
        if _read(self.folder) != self.record:  # while our model loaded
            raise busy
        try:
            self.scratch.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise busy from None
        except OSError as error:
            raise FatalError(f"cannot write to {self.folder}: {error}") from None
        if not self.checkpoint:  # what an earlier start left may be another job's
            shutil.rmtree(self.rollouts, ignore_errors=True)
            shutil.rmtree(self.scratch / "best", ignore_errors=True)
        if not self._is_another_jobs:
            self._write({})

    def finish(self, result: TrainResult) -> None:
        self._write({name: getattr(result, name) for name in _CONTENTS})
        self.close()
        shutil.rmtree(self.scratch)

    def close(self) -> None:
        self._lock.release()

    def _write(self, contents: dict[str, Any]) -> None:
        draft = self.scratch / RECORD
        draft.write_text(json.dumps({"version": VERSION, "job": self.job, **contents}, indent=1))
        draft.replace(self.folder / RECORD)


def _read(folder: Path) -> dict[str, Any] | None:
    path = folder / RECORD
    if not path.is_file():
        return None
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        if record["version"] in (UNNAMED, VERSION) and record["job"]:
            return record
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{path} is not a training record of version {UNNAMED} or {VERSION}")
