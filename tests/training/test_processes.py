import os
import shutil
import subprocess
import sys
from pathlib import Path

from accelerate.commands.config.config_args import ClusterConfig
from safetensors.torch import load_file
from typer.testing import CliRunner

from openclaw_skill.cli.train import app
from openclaw_skill.training import train_sft
from tests.training.demonstrations import EXAMPLES
from tests.training.groups import flat, relative_error, small_model
from tests.training.two_processes import CASES, RESUMED, jobs


def test_two_processes_make_the_same_updates_as_one(tmp_path, base, searched):
    one, two = tmp_path / "one", tmp_path / "two"
    two.mkdir()
    hybrid = shutil.copytree(base, base.with_name("hybrid"))
    small_model("qwen3_5").save_pretrained(hybrid)
    shared = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    pair = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.training.two_processes", two, base, searched],
            cwd=Path(__file__).parents[2],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        jobs(one, base, searched)
        assert [process.wait() for process in pair] == [0, 0]
    finally:
        for process in pair:
            process.kill()

    alone = load_file(one / "updates-0.safetensors")
    for rank in "01":
        together = load_file(two / f"updates-{rank}.safetensors")
        assert max(relative_error(together[name], alone[name]) for name in CASES) < 1e-3
    assert (two / "resumed/in-progress/checkpoint-2").exists()
    for folder in one, two:
        train_sft(EXAMPLES, base, out=folder / "resumed", **RESUMED)
    for job, model in {"sft": base, "csrl": base, "fsdp": hybrid, "resumed": base}.items():
        start, alone, together = (
            flat(load_file(folder / "model.safetensors").values()) for folder in (model, one / job, two / job)
        )
        assert relative_error(together - start, alone - start) < 1e-3, job


def test_accelerate_reads_the_fsdp_configuration(tmp_path):
    (tmp_path / "fsdp.yaml").write_text(CliRunner().invoke(app, ["fsdp-config"]).stdout)
    config = ClusterConfig.from_yaml_file(tmp_path / "fsdp.yaml")
    assert (config.distributed_type, config.num_processes, config.fsdp_config["fsdp_version"]) == (
        "FSDP",
        8,
        2,
    )
