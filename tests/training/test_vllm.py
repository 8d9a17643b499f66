"""Real vLLM, on a CPU if there is no GPU. docs/training.md has the command that installs it."""

import asyncio
import re
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

import psutil
import pytest
import torch
from langchain_core.tools import tool
from transformers import AutoModelForCausalLM

from openclaw_skill import TaskSet
from openclaw_skill.errors import ContextOverflow
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.models.local.loading import LoadedModel
from openclaw_skill.models.local.vllm import Server
from openclaw_skill.training import train_csrl, train_sft
from tests.models.local.tiny import logprobs, tiny_model, tiny_tokenizer
from tests.training.demonstrations import EXAMPLES, QUICK, scored
from tests.training.groups import NO_WINDOW

pytestmark = pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")
VISION_TOKENS = ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
ROUNDING = 0.1  # vLLM computes a float32 checkpoint in 16 bits
WIDE = {
    "hidden_size": 64,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "initializer_range": 0.05,
}
TASKS = TaskSet(*([scored(f"Say {split} {n}.") for n in range(4)] for split in "abc"))


def saved(folder, architecture="llama"):
    model = tiny_model(architecture, **WIDE, **(NO_WINDOW if architecture in ("qwen2", "qwen3") else {}))
    model.save_pretrained(folder)
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens({"additional_special_tokens": VISION_TOKENS})
    tokenizer.save_pretrained(folder)
    return model


def join_group(folder):
    """Through a file. vLLM's own process group would listen on every interface."""
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group(init_method=(folder / "meeting").as_uri(), world_size=1, rank=0)


@pytest.fixture(autouse=True)
def _process_group(tmp_path):
    join_group(tmp_path)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    join_group(tmp_path_factory.mktemp("group"))
    model = saved(folder := tmp_path_factory.mktemp("served"))
    return model, ChatLocal(model=str(folder), engine="vllm", max_tokens=12, return_token_ids=True).load()


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_colocated_csrl_samples_from_the_latest_weights(tmp_path, out, lora_rank):
    saved(tmp_path / "base")
    settings = QUICK | {"lora_rank": lora_rank, "epochs": 2, "validate_every": 2, "max_length": 512}
    settings |= {"final_test": True, "refills": 0, "rollouts_per_skill": 4}
    result = train_csrl(TASKS, tmp_path / "base", out=out, vllm="colocate", **settings)
    assert len(result.history) == 4 and result.verdict
    assert all(step["grad_norm"] > 0 and step["sampling/mismatch"] < ROUNDING for step in result.history)


def test_sft_validates_through_vllm(tmp_path, out):
    saved(tmp_path / "base")
    settings = {"vllm": "colocate", "max_reply_tokens": 3, "validate_every": 1, "learning_rate": 0.01}
    result = train_sft(EXAMPLES, tmp_path / "base", out=out, tasks=TASKS, **settings)
    assert result.history[0]["validation/base"] != result.history[-1]["validation"] and result.verdict


def test_a_local_model_has_the_log_probabilities_of_transformers(served):
    model, chat = served
    reply = chat.invoke("Hello", temperature=0.8, seed=1)
    assert reply.response_metadata["token_logprobs"] == pytest.approx(
        logprobs(model, reply, 0.8), abs=ROUNDING
    )
    assert chat.invoke("Hello", temperature=0.8, seed=1).text == reply.text
    assert chat.invoke("Hello", temperature=0.8, seed=2).text != reply.text
    assert "".join(chunk.text for chunk in chat.stream("Hello")) == chat.invoke("Hello").text
    assert chat._identifying_params["engine"] == "vllm"


def test_grammars_hold(served):
    @tool
    def pick(colour: bool) -> str:
        """Pick one."""

    chat = served[1].model_copy(update={"temperature": 1.0, "seed": 0, "max_tokens": 200})
    assert re.fullmatch(r"[a-c]{3}-\d\d", chat.invoke("x", regex=r"[a-c]{3}-[0-9]{2}").text)
    (call,) = chat.bind_tools([pick], tool_choice="any").invoke("x").tool_calls
    assert call["name"] == "pick" and isinstance(call["args"]["colour"], bool)


def test_a_real_server_gives_its_window_and_the_same_log_probabilities(tmp_path):
    model = saved(tmp_path / "model")
    program = "vllm.entrypoints.cli.main" if torch.cuda.is_available() else "tests.training.cpu_vllm"
    options = "--host 127.0.0.1 --port 0 --max-model-len 200 --logprobs-mode processed_logprobs"
    command = [sys.executable, "-m", program, "serve", tmp_path / "model", *options.split()]
    with psutil.Popen(command, cwd=Path(__file__).parents[2]) as process:
        try:
            loaded = LoadedModel(model.config, model.generation_config, tiny_tokenizer())
            loaded.engine = Server(address_of(process))
            loaded.shorten(loaded.engine.window)
            chat = ChatLocal.serving(loaded, "tiny", temperature=0.8, max_tokens=12, return_token_ids=True)
            reply = chat.invoke("Hello", seed=0)
            sampled = reply.response_metadata["token_logprobs"]
            assert sampled == pytest.approx(logprobs(model, reply, 0.8), abs=ROUNDING)
            assert re.fullmatch("[a-c]{3}", chat.invoke("x", regex="[a-c]{3}", return_token_ids=False).text)
            with pytest.raises(ContextOverflow):
                chat.invoke("x" * 200)
        finally:
            process.terminate()


def address_of(process):
    while process.poll() is None:
        for connection in process.net_connections():
            if connection.status == psutil.CONN_LISTEN:
                return f"http://127.0.0.1:{connection.laddr.port}"
        time.sleep(0.5)
    pytest.fail("the server ended")


async def test_turns_join_the_batch_while_others_generate(served, monkeypatch):
    chat, sizes, talking = served[1], [], set(range(16))
    engine = chat._loaded().engine
    step = engine.engine.step

    def counted():
        outputs = step()
        sizes.append((len(outputs), len(talking)))
        return outputs

    async def talk(number):
        for turn in range(4):  # of unequal lengths, so that a turn ends while others go on
            await chat.ainvoke(f"{number} {turn}", max_tokens=20 + 13 * ((number + turn) % 5))
        talking.remove(number)

    monkeypatch.setattr(engine.engine, "step", counted)
    await asyncio.gather(*map(talk, range(16)))
    batch, in_flight = map(fmean, zip(*sizes, strict=True))
    print(f"mean batch {batch:.1f} of {in_flight:.1f} in flight")
    assert batch > 0.7 * in_flight


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "qwen3_5"])
def test_vllm_opens_a_trained_folder(tmp_path, out, architecture):
    from transformers import (
        Qwen2VLImageProcessor,
        Qwen3VLVideoProcessor,
    )  # they need torchvision, as vLLM does

    saved(tmp_path / "base", architecture)
    if architecture == "qwen3_5":
        Qwen2VLImageProcessor().save_pretrained(tmp_path / "base")
        Qwen3VLVideoProcessor().save_pretrained(tmp_path / "base")
    train_sft(EXAMPLES[:1], tmp_path / "base", out=out, lora_rank=2)
    chat = ChatLocal(model=str(out), engine="vllm", max_tokens=4, return_token_ids=True).load()
    assert chat.window == 4096
    if architecture != "qwen3_5":  # whose linear attention has no kernel here
        reply = chat.invoke("Hello")
        expected = logprobs(AutoModelForCausalLM.from_pretrained(out), reply)
        assert reply.response_metadata["token_logprobs"] == pytest.approx(expected, abs=ROUNDING)
