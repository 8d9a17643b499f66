"""The jobs that `test_processes.py` runs alone, and then as a pair: python -m ... FOLDER BASE."""

import os
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from openclaw_skill.training import train_sft
from tests.training.demonstrations import EXAMPLES
from tests.training.groups import SGD, csrl_trainer, random_batch, small_model, update_of

CASES = {
    "one group, split": (random_batch(0, subtasks=1, skills=3), {}),
    "uneven passes, clipped": (
        random_batch(1, subtasks=3, skills=1, repeats=3),
        {"pass_tokens": 100, "updates_per_batch": 2, "max_steps": 2, "learning_rate": 0.003},
    ),
}


def jobs(folder, base):
    updates = {
        name: update_of(csrl_trainer(small_model(), batch, folder / "scratch", **settings))
        for name, (batch, settings) in CASES.items()
    }
    # The second batch is one example, so one process is idle.
    settings = {"batch_size": 4, "epochs": 1, "learning_rate": 0.1, "bf16": False, "trainer_args": SGD}
    train_sft(EXAMPLES, base, out=folder / "sft", **settings)
    save_file(updates, folder / f"updates-{os.environ.get('RANK', 0)}.safetensors")


if __name__ == "__main__":
    folder, base = map(Path, sys.argv[1:])
    meeting = (folder / "meeting").as_uri()
    torch.distributed.init_process_group("gloo", meeting, world_size=2, rank=int(os.environ["RANK"]))
    jobs(folder, base)
    torch.distributed.destroy_process_group()
