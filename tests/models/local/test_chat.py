import json
import re
import subprocess
import sys
from typing import Annotated, Literal

import huggingface_hub
import pytest
import torch
from langchain_core.messages import HumanMessage
from peft import LoraConfig, get_peft_model
from pydantic import BaseModel, Field

from openclaw_skill.errors import ContextOverflow, InputError, UnreadableReply
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.models.local.runner import PackedRunner
from tests.models.local.tiny import generated, logprobs, tiny_model, tiny_tokenizer

LETTERS = "[a-d]{40}"


class Edit(BaseModel):
    op: Literal["add", "delete"]
    code: str = Field(pattern=r"^[A-Z]{2}-[0-9]$")


class Plan(BaseModel):
    note: Annotated[str, Field(max_length=5)]
    edits: list[Edit] = Field(min_length=1, max_length=2)


@pytest.mark.parametrize("seed", range(4))
def test_even_a_random_model_fits_a_schema(chat, seed):
    structured = chat.with_structured_output(Plan, include_raw=True, method="json_schema")

    result = structured.invoke("plan", temperature=1.0, seed=seed, max_tokens=300, return_token_ids=seed % 2)

    assert isinstance(result["parsed"], Plan)
    assert result["raw"].content.startswith('{"note": "')
    assert set(json.loads(result["raw"].content)) == {"note", "edits"}
    assert result["raw"].response_metadata["finish_reason"] == "stop"


def test_a_json_schema_gives_a_dict_and_a_cut_off_reply_says_so(chat):
    schema = {"type": "object", "properties": {"correct": {"type": "boolean"}}, "required": ["correct"]}
    structured = chat.with_structured_output(schema)

    assert structured.invoke("x", max_tokens=30) in ({"correct": True}, {"correct": False})
    with pytest.raises(UnreadableReply, match="max_tokens"):
        structured.invoke("x", max_tokens=3)


def test_stop_strings_and_the_token_limit(chat):
    full = chat.invoke("x", regex=LETTERS, max_tokens=20)
    stop = full.content[9:12]

    stopped = chat.invoke("x", regex=LETTERS, max_tokens=20, stop=["never", stop])

    assert (full.response_metadata["finish_reason"], full.usage_metadata["output_tokens"]) == ("length", 20)
    assert stopped.content == full.content.partition(stop)[0]
    assert stopped.response_metadata["finish_reason"] == "stop"


@pytest.mark.parametrize(
    "arguments", [{}, {"regex": "[éa日]{9}"}, {"regex": "[ab]{9}END[ab]", "stop": ["END"]}]
)
async def test_a_stream_adds_up_to_the_reply(chat, arguments):
    reply = chat.invoke("x", max_tokens=30, **arguments)

    for chunks in (
        list(chat.stream("x", max_tokens=30, **arguments)),
        [chunk async for chunk in chat.astream("x", max_tokens=30, **arguments)],
    ):
        whole = sum(chunks[1:], chunks[0])
        assert len(chunks) > 2
        assert whole.content == reply.content
        assert whole.response_metadata["token_ids"] == reply.response_metadata["token_ids"]
        assert whole.usage_metadata["output_tokens"] == reply.usage_metadata["output_tokens"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"regex": "("}, "cannot enforce"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"$ref": "#/no"}}}},
            "enforce",
        ),
        ({"response_format": {"type": "xml"}}, "response_format"),
        ({"temperature": -1}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"top_q": 1}, "top_q"),
        ({"tools": [Edit], "tool_choice": "other"}, "'other'"),
        ({"tools": [Edit], "regex": "a"}, "both"),
    ],
)
def test_a_bad_argument_gets_one_line(chat, arguments, cause):
    with pytest.raises(InputError, match=cause) as raised:
        chat.invoke("x", **arguments)
    assert "\n" not in str(raised.value)


def test_an_image_is_refused(chat):
    with pytest.raises(InputError, match="text only"):
        chat.invoke([HumanMessage([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}])])


def test_the_context_window_bounds_prompt_and_reply():
    chat = ChatLocal.from_model(tiny_model(max_position_embeddings=40), tiny_tokenizer())

    assert chat.invoke("x", regex=LETTERS).usage_metadata["total_tokens"] == 40
    with pytest.raises(ContextOverflow, match="40 at most"):
        chat.invoke("x" * 30)


def test_an_unknown_model_gets_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for name in ("nobody/nothing", str(tmp_path), str(tmp_path / "absent")):
        chat = ChatLocal(model=name)
        with pytest.raises(InputError, match=re.escape(name)) as raised:
            chat.load()
        assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "cause"), [("model.safetensors", "cannot load"), ("chat_template.jinja", "chat template")]
)
def test_an_incomplete_folder_gets_one_line(folder, name, cause):
    (folder / name).unlink()
    with pytest.raises(InputError, match=cause):
        ChatLocal(model=str(folder)).load()


def test_a_folder_is_loaded_once_and_again_when_it_changes(folder, capfd):
    chat = ChatLocal(model=str(folder), max_tokens=8, return_token_ids=True)
    identity = chat._identifying_params
    capfd.readouterr()

    assert chat._loaded() is ChatLocal(model=f"{folder}/.", temperature=1.0)._loaded()
    assert chat.invoke("x").response_metadata["model_name"] == str(folder)
    assert capfd.readouterr().out == ""
    assert chat._identifying_params == identity != chat.model_copy(update={"seed": 1})._identifying_params

    retrained = tiny_model(seed=1)
    retrained.save_pretrained(folder)
    reply = chat.invoke("x")
    assert chat._identifying_params != identity
    assert reply.response_metadata["token_ids"] == generated(retrained, reply)


def test_a_live_peft_model_is_served_as_it_trains(model, tmp_path, folder):
    model = type(model).from_pretrained(folder)
    lora = LoraConfig(target_modules="all-linear", lora_dropout=0.5, task_type="CAUSAL_LM")
    model = get_peft_model(model, lora)
    model.activation_checkpointing_enable()
    chat = ChatLocal.from_model(model, tiny_tokenizer(), max_tokens=6, return_token_ids=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    identities = []

    for _ in range(2):
        reply = chat.invoke("The same prompt each time, long enough to be worth caching.")
        identities.append(chat._identifying_params)
        assert reply.usage_metadata["input_token_details"]["cache_read"] == 0
        assert reply.response_metadata["token_logprobs"] == pytest.approx(
            logprobs(model.eval(), reply), abs=1e-3
        )
        row = torch.tensor([reply.response_metadata["prompt_token_ids"]])
        model.train()(row, labels=row).loss.backward()
        optimizer.step()

    trained = chat.invoke("x")
    assert all(module.training for module in model.modules())
    assert identities[0] != identities[1]
    model.save_pretrained(tmp_path / "adapter")
    tiny_tokenizer().save_pretrained(tmp_path / "adapter")
    assert ChatLocal(model=str(tmp_path / "adapter"), max_tokens=6).invoke("x").content == trained.content


def test_an_adapter_follows_its_base_model(model, folder):
    adapter = get_peft_model(type(model).from_pretrained(folder), LoraConfig(target_modules="all-linear"))
    for part in adapter, tiny_tokenizer():
        part.save_pretrained(folder / "adapter")
    chat = ChatLocal(model=str(folder / "adapter"), max_tokens=6, return_token_ids=True)
    chat.invoke("x")
    identity = chat._identifying_params

    retrained = tiny_model(seed=1)
    retrained.save_pretrained(folder)
    reply = chat.invoke("x")
    assert chat._identifying_params != identity
    assert reply.response_metadata["token_ids"] == generated(retrained, reply)

    (folder / "config.json").unlink()
    with pytest.raises(InputError, match="cannot find the base model of the adapter"):
        chat.invoke("x")


def test_weights_that_are_not_found_are_named_not_made_up(model, folder):
    dora = LoraConfig(target_modules=["v_proj"], use_dora=True)
    for part in get_peft_model(type(model).from_pretrained(folder), dora), tiny_tokenizer():
        part.save_pretrained(folder / "adapter")
    with pytest.raises(InputError, match=r"2 of its weights were not found.*magnitude.*Merge the adapter"):
        ChatLocal(model=str(folder / "adapter")).load()

    model.model.save_pretrained(folder)
    with pytest.raises(InputError, match=r"1 of its weights were not found, such as lm_head\.weight$"):
        ChatLocal(model=str(folder)).load()


@pytest.mark.parametrize("setting", [{"max_new_tokens": 5}, {"temperature": -1}], ids=str)
def test_a_bad_setting_is_named_not_ignored(setting):
    with pytest.raises(InputError, match=f"bad argument {min(setting)}"):
        ChatLocal(model="any", **setting)


def test_reset_cache_covers_changes_that_torch_does_not_count(chat, model):
    chat.invoke("x")
    model.model.embed_tokens.weight.data *= -1

    chat.reset_cache()
    reply = chat.invoke("x")

    assert reply.response_metadata["token_logprobs"] == pytest.approx(logprobs(model, reply), abs=1e-3)


def test_construction_and_identity_do_not_import_torch(folder):
    code = (
        "import sys; from openclaw_skill.models.local import ChatLocal;"
        "ChatLocal(model=sys.argv[1])._identifying_params; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, folder], check=False).returncode == 0


def test_a_real_model_answers_and_calls_the_shell():
    chat = ChatLocal(model="HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=24)
    try:
        chat.load()
    except InputError as error:
        pytest.skip(str(error))
    shell = {"name": "exec", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}

    answer = chat.invoke("What is the capital of France?")
    call = chat.bind_tools([shell], tool_choice="required").invoke("List the files here with ls.")

    assert "Paris" in answer.content
    assert call.tool_calls[0]["args"]["command"].startswith("ls")
    assert call.response_metadata["finish_reason"] == "tool_calls"


def test_a_multimodal_checkpoint_is_served_as_its_text_model(folder):
    model = tiny_model("qwen3_5")
    model.save_pretrained(folder)
    chat = ChatLocal(model=str(folder), max_tokens=6, return_token_ids=True)

    reply = chat.invoke("x")

    assert isinstance(chat._loaded().engine.runner, PackedRunner)
    assert reply.response_metadata["token_logprobs"] == pytest.approx(logprobs(model, reply), abs=2e-3)
