"""Checkpoints as safetensors and JSON. Those of transformers hold pickles."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers import Trainer
from transformers.trainer_utils import rotate_checkpoints

from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.rollouts import Json

VERSION = "2"
READABLE = ("1", VERSION)  # the first was one file, and held no progress
STATE = "state.safetensors"
PART_BYTES = 2 * 2**30  # the most that waits in memory to be written


class Checkpoints(Trainer):
    """Saves the trained weights, optimizer and schedule whole, so any number of processes resumes."""

    optimizer: Any
    lr_scheduler: Any

    def progress(self) -> Json:
        """What a subclass needs in order to resume, besides the step's number."""
        return {}

    def restore_progress(self, progress: Json) -> None:
        pass

    def save_best(self, about: Json) -> None:
        with self._draft("best") as draft:
            self._write([self._weights()], draft, about)

    def best_so_far(self) -> Json | None:
        path = Path(str(self.args.output_dir), "best", STATE)
        return json.loads(_header(path)["about"]) if path.exists() else None

    def load_best(self) -> None:
        path = Path(str(self.args.output_dir), "best", STATE)
        self._load_weights(path, _read(path)[0])

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        parts = [self._weights(), self.optimizer.state_dict(), self.lr_scheduler.state_dict()]
        with self._draft(f"checkpoint-{self.state.global_step}") as draft:
            self._write(parts, draft, self.progress())
            if self.args.should_save:
                self.state.save_to_json(str(draft / "trainer_state.json"))
        if self.args.should_save:
            rotate_checkpoints(str(self.args.output_dir), self.args.save_total_limit)

    @contextmanager
    def _draft(self, name: str) -> Iterator[Path]:
        """A folder that gets its name only once it is complete."""
        root = Path(str(self.args.output_dir))
        try:
            if self.args.should_save:
                shutil.rmtree(root / "draft", ignore_errors=True)
                (root / "draft").mkdir(parents=True)
            yield root / "draft"
        except (OSError, SafetensorError) as error:
            raise FatalError(f"cannot write a checkpoint in {root}: {error}") from None
        if self.args.should_save:
            shutil.rmtree(root / name, ignore_errors=True)
            (root / "draft").rename(root / name)
        self.accelerator.wait_for_everyone()

    def _write(self, parts: list[Any], folder: Path, about: Json) -> None:
        """Every process takes part in gathering each tensor, and the first writes them as they come."""
        waiting: dict[str, Tensor] = {}
        written = 0

        def set_aside(tensor: Tensor) -> dict[str, object]:
            nonlocal written
            whole = whole_tensor(tensor.detach())
            if waiting and sum(one.nbytes for one in (*waiting.values(), whole)) > PART_BYTES:
                save_file(waiting, folder / _part(written), {"version": VERSION})
                waiting.clear()
                written += 1
            key = str(len(waiting))
            if self.args.should_save:
                waiting[key] = whole.cpu().contiguous()
            return {"tensor": key, "part": written}

        header = {"layout": json.dumps(parts, default=set_aside), "about": json.dumps(about)}
        if self.args.should_save:
            save_file(waiting, folder / STATE, header | {"version": VERSION, "last_part": str(written)})

    def _load_from_checkpoint(self, *_: object) -> None:
        """Transformers would load pickles here. Our weights come with the optimizer."""

    _load_rng_state = _load_from_checkpoint

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        if checkpoint is None:
            return
        path = Path(checkpoint, STATE)
        weights, optimizer, schedule = _read(path)
        self._load_weights(path, weights)
        places = list(self._weights().values())  # the optimizer knows a weight by its place in this order
        optimizer["state"] = {
            int(number): {name: _placed_like(places[int(number)], value) for name, value in state.items()}
            for number, state in optimizer["state"].items()
        }
        self.optimizer.load_state_dict(optimizer)
        self.lr_scheduler.load_state_dict(schedule)
        self.restore_progress(json.loads(_header(path).get("about", "{}")))

    @torch.no_grad()
    def _load_weights(self, path: Path, saved: dict[str, Tensor]) -> None:
        ours = self._weights()
        if [(name, x.shape) for name, x in saved.items()] != [(name, x.shape) for name, x in ours.items()]:
            raise InputError(f"{path} holds other weights than this job trains")
        for name, place in ours.items():
            place.copy_(_placed_like(place, saved[name]))

    def _weights(self) -> dict[str, Tensor]:
        names = {weight: name for name, weight in self.model.named_parameters()}
        return {names[weight]: weight for group in self.optimizer.param_groups for weight in group["params"]}


def whole_tensor(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _placed_like(weight: Tensor, value: Any) -> Any:
    """This process's shard of `value`, if it is sharded along with `weight`."""
    if not isinstance(value, Tensor):
        return value
    if isinstance(weight, DTensor) and value.shape == weight.shape:
        value = distribute_tensor(value, weight.device_mesh, weight.placements)
    return value.clone()  # or the file would stay mapped


def _part(number: int) -> str:
    return f"part-{number}.safetensors"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _header(path: Path) -> dict[str, str]:
    with _opened(path) as file:
        header: dict[str, str] = file.metadata() or {}
    if header.get("version") not in READABLE:
        raise InputError(f"{path} is not a checkpoint of version {' or '.join(READABLE)}")
    return header


def _read(path: Path) -> Any:
    """The tensors are mapped, not read."""
    header, parts = _header(path), []
    for name in (*map(_part, range(int(header.get("last_part", 0)))), STATE):
        with _opened(path.with_name(name)) as file:
            parts.append(file.get_tensors())
    return json.loads(
        header["layout"], object_hook=lambda x: parts[x.get("part", 0)][x["tensor"]] if "tensor" in x else x
    )
