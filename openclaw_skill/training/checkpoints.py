"""Checkpoints as safetensors and JSON. Those of transformers hold pickles."""

import json
import shutil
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

VERSION = "1"
STATE = "state.safetensors"


class Checkpoints(Trainer):
    """Saves the trained weights, optimizer and schedule whole, so any number of processes resumes."""

    optimizer: Any
    lr_scheduler: Any

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        tensors: dict[str, Tensor] = {}

        def set_aside(tensor: Tensor) -> dict[str, str]:
            key, whole = str(len(tensors)), whole_tensor(tensor.detach())  # every process takes part
            if self.args.should_save:
                tensors[key] = whole.cpu().contiguous()
            return {"tensor": key}

        parts = self._weights(), self.optimizer.state_dict(), self.lr_scheduler.state_dict()
        layout = json.dumps(parts, default=set_aside)
        if not self.args.should_save:
            return
        root = Path(str(self.args.output_dir))
        draft, folder = root / "draft", root / f"checkpoint-{self.state.global_step}"
        try:
            draft.mkdir(parents=True, exist_ok=True)
            save_file(tensors, draft / STATE, {"version": VERSION, "layout": layout})
            self.state.save_to_json(str(draft / "trainer_state.json"))
        except (OSError, SafetensorError) as error:
            raise FatalError(f"cannot write a checkpoint in {root}: {error}") from None
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
        rotate_checkpoints(str(root), self.args.save_total_limit)

    def _load_from_checkpoint(self, *_: object) -> None:
        """Transformers would load pickles here. Our weights come with the optimizer."""

    _load_rng_state = _load_from_checkpoint

    @torch.no_grad()
    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        if checkpoint is None:
            return
        path = Path(checkpoint, STATE)
        weights, optimizer, schedule = _read(path)
        ours = self._weights()
        if list(weights) != list(ours):
            raise InputError(f"{path} holds other weights than this job trains")
        # The optimizer knows a weight by its place in this order.
        places = list(ours.values())
        for place, saved in zip(places, weights.values(), strict=True):
            place.copy_(_placed_like(place, saved))
        optimizer["state"] = {
            int(number): {name: _placed_like(places[int(number)], value) for name, value in state.items()}
            for number, state in optimizer["state"].items()
        }
        self.optimizer.load_state_dict(optimizer)
        self.lr_scheduler.load_state_dict(schedule)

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


def _read(path: Path) -> Any:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            if header.get("version") != VERSION:
                raise InputError(f"{path} is not a checkpoint of version {VERSION}")
            return json.loads(
                header["layout"], object_hook=lambda x: file.get_tensor(x["tensor"]) if "tensor" in x else x
            )
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
