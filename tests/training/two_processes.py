"""The jobs that `test_processes.py` runs alone, and then as a pair: python -m ... FOLDER BASE SEARCH."""

import os
import sys
from importlib.resources import files
from pathlib import Path

import torch
import yaml
from accelerate import DistributedType, PartialState
from accelerate.state import AcceleratorState
from safetensors.torch import save_file

from openclaw_skill.tasks import TaskSet
from openclaw_skill.training import train_csrl, train_sft
from openclaw_skill.training.sft import SkillSFTTrainer
from tests.training.demonstrations import EXAMPLES, QUICK, arbitrary, rewarded_by
from tests.training.groups import SGD, csrl_trainer, interrupted, random_batch, small_model, update_of

CASES = {
    "one group, split": (random_batch(0, subtasks=1, skills=3), {}),
    "uneven passes, clipped": (
        random_batch(1, subtasks=3, skills=1, repeats=3),
        {"pass_tokens": 100, "updates_per_batch": 2, "max_steps": 2, "learning_rate": 0.003},
    ),
}


# The second batch is one example, so one process is idle.
SFT = {"batch_size": 4, "epochs": 1, "learning_rate": 0.1, "bf16": False, "trainer_args": SGD}
# Adam, for its state. With the usual epsilon it would blow rounding errors up into whole steps.
RESUMED = SFT | {"epochs": 2, "learning_rate": 0.01, "trainer_args": {"save_steps": 1, "adam_epsilon": 0.01}}


def shard_on_cpus():
    """accelerate offers FSDP on GPUs only, though torch can do it here. This takes our configuration."""
    config = yaml.safe_load(files("openclaw_skill").joinpath("training/fsdp.yaml").read_text())
    os.environ.update({name.upper(): str(value) for name, value in config["fsdp_config"].items()})
    os.environ.update(ACCELERATE_USE_FSDP="true", FSDP_SYNC_MODULE_STATES="false")
    initialise = AcceleratorState.__init__

    def with_fsdp(state, *arguments, fsdp_plugin=None, **options):
        initialise(state, *arguments, fsdp_plugin=fsdp_plugin, **options)
        if fsdp_plugin:
            state.distributed_type = PartialState._shared_state["distributed_type"] = DistributedType.FSDP
            state.fsdp_plugin = fsdp_plugin

    AcceleratorState.__init__ = with_fsdp


def jobs(folder, base, search, before_last=lambda: None):
    updates = {
        name: update_of(csrl_trainer(small_model(), batch, folder / "scratch", **settings))
        for name, (batch, settings) in CASES.items()
    }
    train_sft(EXAMPLES, base, out=folder / "sft", **SFT)
    settings = {**QUICK, "batch_size": 1, "max_steps": 2, "trainer_args": SGD}
    train_csrl(search, base, out=folder / "csrl", tasks=rewarded_by(arbitrary), **settings)
    save_file(updates, folder / f"updates-{os.environ.get('RANK', 0)}.safetensors")
    before_last()
    *train, _, _, val, test = rewarded_by(arbitrary)
    settings |= {"tasks": TaskSet(train, [val], [test]), "validate_every": 1, "final_test": True}
    assert train_csrl(search, base.with_name("hybrid"), out=folder / "fsdp", **settings).verdict == "unproven"
    for step in (1, 2) if "RANK" in os.environ else ():  # the test resumes it once more, alone
        with interrupted(SkillSFTTrainer, step):
            train_sft(EXAMPLES, base, out=folder / "resumed", **RESUMED)


if __name__ == "__main__":
    folder, base, search = map(Path, sys.argv[1:])
    meeting = (folder / "meeting").as_uri()
    torch.distributed.init_process_group("gloo", meeting, world_size=2, rank=int(os.environ["RANK"]))
    jobs(folder, base, search, shard_on_cpus)
    assert PartialState().distributed_type == DistributedType.FSDP
    torch.distributed.destroy_process_group()
