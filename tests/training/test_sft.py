import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from typer.testing import CliRunner

from openclaw_skill.cli.train import app
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.models import resolve_model
from openclaw_skill.models.local import tool_template
from openclaw_skill.training import SFTRecipe, export_examples, load_examples, train_sft
from openclaw_skill.training.recipe import CSRLOptions, CSRLRecipe, SFTOptions
from openclaw_skill.training.rendering import Renderer
from tests.models.local.tiny import tiny_tokenizer
from tests.training.demonstrations import EXAMPLES, demonstration
from tests.training.groups import SGD, flat, gradient, plain_logprobs, relative_error, small_model


def weights(folder):
    return flat(tensor for _, tensor in sorted(load_file(folder / "model.safetensors").items()))


def test_the_papers_recipe_is_the_preset():
    recipe = SFTRecipe.of("paper")
    assert (recipe.epochs, recipe.learning_rate, recipe.without_skills) == (2, 5e-6, 0)


def test_an_update_follows_the_likelihood_of_the_assistants_tokens(base, out):
    result = train_sft(EXAMPLES, base, out=out, epochs=1, learning_rate=1.0, bf16=False, trainer_args=SGD)

    model, renderer = small_model(), Renderer(tiny_tokenizer(), None, False)
    rows = [row for example in EXAMPLES for row in renderer.rows(example, "")]
    loss = -torch.cat([plain_logprobs(model, row, action) for row in rows for action in row.actions]).mean()
    loss.backward()
    update = flat(model.parameters()) - flat(AutoModelForCausalLM.from_pretrained(out).parameters())
    assert result.history[0]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert relative_error(update, gradient(model)) < 1e-4


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5"])
@pytest.mark.parametrize("lora_rank", [0, 4])
def test_the_output_is_a_plain_folder_with_the_template_it_was_trained_on(base, out, architecture, lora_rank):
    small_model(architecture).save_pretrained(base)
    result = train_sft(EXAMPLES[:1], base, out=out, lora_rank=lora_rank, learning_rate=1e-2)

    assert result.history[1]["loss"] < result.history[0]["loss"]
    assert load_file(out / "model.safetensors").keys() == load_file(base / "model.safetensors").keys()
    assert not torch.equal(weights(out), weights(base))
    assert {path.suffix for path in out.iterdir()} == {".json", ".safetensors", ".jinja"}
    assert AutoTokenizer.from_pretrained(out).chat_template == tool_template(tiny_tokenizer())
    assert resolve_model(result.model).invoke("Hi", max_tokens=2).usage_metadata["output_tokens"]


def test_a_vision_towers_processors_are_saved_with_it(base, out):
    names = ["preprocessor_config.json", "video_preprocessor_config.json"]
    small_model("qwen3_5").save_pretrained(base)
    for name in names:
        (base / name).write_text(json.dumps({"of": name}))
    train_sft(EXAMPLES[:1], base, out=out, epochs=1)
    assert [json.loads((out / name).read_text())["of"] for name in names] == names


def test_nothing_is_overwritten(base, out):
    train_sft(EXAMPLES[:1], base, out=out, epochs=1)
    with pytest.raises(InputError, match="other data or settings"):
        train_sft(EXAMPLES[1:], base, out=out, epochs=1)
    with pytest.raises(InputError, match="not an empty folder"):
        train_sft(EXAMPLES, base, out=base)


def test_an_adapter_is_refused_as_a_base(base, out):
    (base / "adapter").mkdir()
    (base / "adapter/adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(base)}))
    with pytest.raises(InputError, match="is an adapter: merge it"):
        train_sft(EXAMPLES, base / "adapter", out=out)


@pytest.mark.parametrize("logging_steps", [1, 10])
def test_a_job_that_diverges_saves_no_model(base, out, logging_steps):
    arguments = SGD | {"logging_steps": logging_steps}
    with pytest.raises(FatalError, match="diverged"):
        train_sft(EXAMPLES[:1], base, out=out, learning_rate=1e38, epochs=3, trainer_args=arguments)
    assert not (out / "config.json").exists()


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ([], {}, "no examples"),
        ([{"text": "Hi"}], {}, "example 1 has no list of `messages`"),
        ([EXAMPLES[0], {"messages": [{"role": "user", "content": "Hi"}]}], {}, "example 2 needs a prompt"),
        ([{"messages": [{"role": "narrator", "content": "Hi"}]}], {}, "cannot be read"),
        ([{**EXAMPLES[0], "tools": [{"colour": "red"}]}], {}, "example 1 has a tool that cannot be read"),
        ([{"messages": [("user", "Hi"), {"role": "assistant", "content": "No", "weight": 0}]}], {}, "weight"),
        ("typo.jsonl", {}, "no file or run folder typo.jsonl"),
        (EXAMPLES, {"seed": -1}, "setting seed"),
        (EXAMPLES, {"trainer_args": {"report_to": "clearml"}}, "bad trainer_args.*clearml"),
        (EXAMPLES, {"epochs": 0}, "setting epochs"),
        (EXAMPLES, {"preset": "best"}, "unknown preset"),
        (EXAMPLES, {"trainer_args": {"max_length": 10}}, "cannot set max_length"),
        (EXAMPLES, {"trainer_args": {"optim": "magic"}}, "bad trainer_args"),
    ],
)
def test_bad_input_is_named(base, out, data, settings, message):
    with pytest.raises(InputError, match=message):
        train_sft(data, base, out=out, **settings)


def test_a_mistyped_option_names_the_function(base):
    with pytest.raises(TypeError, match=r"train_sft\(\) .* 'epoch'. Did you mean 'epochs'"):
        train_sft(EXAMPLES, base, epoch=1)


@pytest.mark.parametrize(("options", "recipe"), [(SFTOptions, SFTRecipe), (CSRLOptions, CSRLRecipe)])
def test_every_setting_is_an_option(options, recipe):
    assert options.__annotations__.keys() == recipe.model_fields.keys()


def test_lora_raises_only_the_default_rate():
    assert SFTRecipe.of("paper", {"lora_rank": 4}).learning_rate == pytest.approx(1e-4)
    assert SFTRecipe.of("paper", {"lora_rank": 4, "learning_rate": 0.5}).learning_rate == 0.5


def test_openai_style_rows_export_with_objects_for_arguments(tmp_path):
    example = demonstration()
    example["messages"][1]["content"] = None
    example["messages"][1]["tool_calls"][0]["function"]["arguments"] = '{"command": "echo apple"}'
    assert export_examples([example], tmp_path / "data.jsonl") == 1
    assert load_examples(tmp_path / "data.jsonl") == [demonstration()]


def test_hugging_face_style_rows_need_no_ids_and_give_the_same_tokens():
    example = demonstration()
    _, call, result, _ = example["messages"]
    del call["content"], call["tool_calls"][0]["id"], result["tool_call_id"]
    (loaded,) = load_examples([example | {"tools": json.dumps(example["tools"])}])
    renderer = Renderer(tiny_tokenizer(), None, False)
    assert renderer.rows(loaded, "") == renderer.rows(demonstration(), "")


def test_the_command_trains_on_a_file_and_prints_one_object(base, out, tmp_path):
    data = tmp_path / "data.jsonl"
    data.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, EXAMPLES)), encoding="utf-8")
    arguments = ["sft", data, "--model", f"local:{base}", "--out", out, "--epochs", 1, "--json"]
    arguments += ["--set", "bf16=false", "--set", "trainer_args.optim=sgd"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    printed = json.loads(result.stdout)
    assert printed["model"] == f"local:{out}"
    assert (printed["settings"]["bf16"], printed["settings"]["trainer_args"]) == (False, {"optim": "sgd"})
    assert "step 1/1  loss" in result.stderr


def test_a_model_that_lacks_a_weight_is_not_trained(base, out):
    tensors = load_file(base / "model.safetensors")
    del tensors["lm_head.weight"]
    save_file(tensors, base / "model.safetensors")
    with pytest.raises(InputError, match=r"not found, such as lm_head\.weight"):
        train_sft(EXAMPLES, base, out=out)
    assert not out.exists()
