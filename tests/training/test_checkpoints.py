import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from transformers import Trainer

from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.training import TrainResult, checkpoints, train_sft
from openclaw_skill.training.output import Output
from openclaw_skill.training.sft import SkillSFTTrainer
from tests.models.local.tiny import tiny_model
from tests.training.demonstrations import EXAMPLES
from tests.training.groups import interrupted


def train(base, out, lora_rank=0, **trainer_args):
    settings = {"batch_size": 3, "learning_rate": 1e-2, "bf16": False, "lora_rank": lora_rank}
    return train_sft(EXAMPLES, base, out=out, trainer_args={"save_steps": 1, **trainer_args}, **settings)


def assert_resumes_after(step, base, out, capsys, **settings):
    capsys.readouterr()
    resumed = train(base, out, **settings)
    assert capsys.readouterr().err.count("  loss ") == 4 - step
    whole = train(base, out.with_name("whole"), **settings)
    assert (out / "model.safetensors").read_bytes() == (whole.folder / "model.safetensors").read_bytes()
    assert resumed.history == whole.history == train(base, out, **settings).history


@pytest.mark.parametrize("settings", [{}, {"lora_rank": 4}, {"optim": "adafactor"}], ids=str)
def test_a_job_resumes_to_the_same_weights_with_no_pickle(base, out, capsys, settings):
    tiny_model(attention_dropout=0.3, tie_word_embeddings=True).save_pretrained(base)
    with interrupted(SkillSFTTrainer, 3):
        train(base, out, **settings)
    files = {str(path.relative_to(out)) for path in out.rglob("*.*")}
    saved = {f"in-progress/checkpoint-3/{name}" for name in ("state.safetensors", "trainer_state.json")}
    assert files == {"training.json", *saved}
    assert_resumes_after(3, base, out, capsys, **settings)


def test_a_large_checkpoint_is_written_in_parts(base, out, capsys, monkeypatch):
    monkeypatch.setattr(checkpoints, "PART_BYTES", 40_000)
    with interrupted(SkillSFTTrainer, 2):
        train(base, out)
    sizes = [path.stat().st_size for path in out.rglob("part-*.safetensors")]
    assert len(sizes) > 4 and max(sizes) < 45_000
    assert_resumes_after(2, base, out, capsys)


def test_a_checkpoint_of_version_0_2_resumes(base, out):
    shutil.copytree(Path(__file__).with_name("checkpoint-0.2.0"), out)
    with pytest.raises(InputError, match="holds other weights"):
        train(base, out, lora_rank=2)
    resumed, whole = (train(base, folder, lora_rank=1) for folder in (out, out.with_name("whole")))
    assert resumed.history == [pytest.approx(logs, rel=1e-3) for logs in whole.history]


def test_a_model_trained_by_version_0_2_is_returned_and_never_overwritten(base, out):
    result = train(base, out)
    record = {"version": 1, "job": "unknown", "settings": result.settings, "history": result.history}
    (out / "training.json").write_text(json.dumps(record))
    assert train(base, out).history == result.history
    with pytest.raises(InputError, match="other data or settings"):
        train(base, out, lora_rank=4)


def test_settings_for_memory_may_change_before_a_job_resumes(base, out, capsys):
    with interrupted(SkillSFTTrainer, 2):
        train(base, out, vllm_gpu_memory_utilization=0.5)
    assert_resumes_after(2, base, out, capsys, vllm_gpu_memory_utilization=0.2)


def test_a_job_that_was_stopped_while_saving_makes_no_further_update(base, out, monkeypatch):
    settings = {"max_steps": 3, "batch_size": 3, "trainer_args": {"save_steps": 1}}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("openclaw_skill.training.weights.save", lambda *_: 1 / 0)
        train_sft(EXAMPLES, base, out=out, **settings)
    assert len(train_sft(EXAMPLES, base, out=out, **settings).history) == 3


def test_a_checkpoint_of_pickles_is_refused(base, out, monkeypatch):
    with monkeypatch.context() as patch, interrupted(SkillSFTTrainer, 2):
        patch.setattr(SkillSFTTrainer, "_save_checkpoint", Trainer._save_checkpoint)
        train(base, out)
    assert (out / "in-progress/checkpoint-2/optimizer.pt").exists()
    monkeypatch.setattr("torch.load", lambda *_, **__: pytest.fail("a pickle was loaded"))
    with pytest.raises(InputError, match=r"state\.safetensors is damaged"):
        train(base, out)


def test_a_full_disk_leaves_the_last_checkpoint(base, out, capsys, monkeypatch):
    with interrupted(SkillSFTTrainer, 1):
        train(base, out)
    with monkeypatch.context() as patch, pytest.raises(FatalError, match="cannot write a checkpoint"):
        save = checkpoints.save_file
        patch.setattr(checkpoints, "save_file", lambda tensors, path, header: save(tensors, path / "no"))
        train(base, out)
    assert_resumes_after(1, base, out, capsys)


def test_a_damaged_checkpoint_is_named(base, out):
    with interrupted(SkillSFTTrainer, 1):
        train(base, out)
    state = out / "in-progress/checkpoint-1/state.safetensors"
    state.write_bytes(state.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"state\.safetensors is damaged"):
        train(base, out)


def test_one_job_at_a_time_writes_to_a_folder(out):
    first, early = Output(out, "a"), Output(out, "b")
    with closing(first):
        first.begin()
        with pytest.raises(FatalError, match="another job is using"):
            Output(out, "a").begin()
        first.finish(TrainResult(out, {}, []))
    with pytest.raises(FatalError, match="another job is using"):
        early.begin()
    assert Output(out, "a").result({})


def test_deepspeed_is_refused(base, out, monkeypatch):
    usual = Trainer.__init__

    def with_deepspeed(trainer, *arguments, **options):
        usual(trainer, *arguments, **options)
        trainer.is_deepspeed_enabled = True

    monkeypatch.setattr(Trainer, "__init__", with_deepspeed)
    with pytest.raises(InputError, match="DeepSpeed and FSDP 1 are not supported"):
        train(base, out)
