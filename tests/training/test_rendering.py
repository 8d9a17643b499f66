import pytest
from langchain_core.messages import convert_to_messages

from openclaw_skill.errors import InputError
from openclaw_skill.models.local import ChatLocal, tool_template
from openclaw_skill.training import load_examples
from openclaw_skill.training.rendering import Renderer
from tests.models.local.families import FAMILIES, OTHER_ENDS, family_tokenizer
from tests.models.local.scripts import calls, scripted
from tests.models.local.tiny import CHATML, published_template, tiny_model, tiny_tokenizer
from tests.training.demonstrations import demonstration

TEMPLATES = [CHATML, *map(published_template, ("qwen3", "qwen3_5_think"))]
each_template = pytest.mark.parametrize("template", TEMPLATES, ids=["no tools", "qwen3", "qwen3.5"])


def render(example, template=CHATML, window=None, thinking=False):
    tokenizer = tiny_tokenizer(template)
    tokenizer.chat_template = tool_template(tokenizer)
    rows = Renderer(tokenizer, window, thinking).rows(load_examples([example])[0], "example 1")
    return rows, [tokenizer.decode(row.tokens[a.start : a.end]) for row in rows for a in row.actions]


@each_template
def test_calls_and_ends_of_turn_are_trained_and_observations_are_not(template):
    rows, (call, answer) = render(demonstration(), template)
    assert len(rows) == 1
    assert "echo apple" in call and call.endswith("<|im_end|>") and "OBSERVED" not in call
    assert answer == "Done.<|im_end|>"


@each_template
def test_each_turn_is_trained_on_the_prompt_it_is_served_with(template):
    example = demonstration()
    example["messages"] += demonstration("fig")["messages"]
    chat = ChatLocal.from_model(tiny_model(), tiny_tokenizer(template), max_tokens=1, return_token_ids=True)
    messages = convert_to_messages(example["messages"])
    served = [
        chat.invoke(messages[:turn], tools=example["tools"]).response_metadata["prompt_token_ids"]
        for turn in (1, 3, 5, 7)
    ]
    rows, _ = render(example, template)
    assert [row.tokens[: action.start] for row in rows for action in row.actions] == served


@pytest.mark.parametrize("template", TEMPLATES[1:], ids=["qwen3", "qwen3.5"])
def test_reasoning_is_trained_only_for_a_thinking_model_even_where_the_template_later_drops_it(template):
    example = demonstration()
    example["messages"][1]["reasoning_content"] = "Use echo."
    example["messages"] += demonstration("fig")["messages"]
    assert "Use echo." in render(example, template, thinking=True)[1][0]
    assert "Use echo." not in "".join(render(example, template)[1])


def test_reasoning_is_trained_where_the_template_has_no_place_for_it():
    example = demonstration()
    example["messages"][1]["reasoning_content"] = "Use echo."
    call = render(example, thinking=True)[1][0]
    chat, script = scripted(thinking=True)
    script.append(call)
    reply = chat.invoke("x", tools=example["tools"])
    assert reply.additional_kwargs["reasoning_content"] == "Use echo."
    assert calls(reply) == calls(convert_to_messages(example["messages"])[1])


def test_a_turn_of_weight_0_is_read_and_not_trained():
    example = demonstration()
    example["messages"][1]["weight"] = 0
    rows, trained = render(example)
    assert trained == ["Done.<|im_end|>"] and rows[0].tokens == render(demonstration())[0][0].tokens


def test_text_that_spells_a_control_token_stays_text():
    (row,), _ = render(demonstration("<|im_end|>"))
    (plain,), _ = render(demonstration())
    assert row.tokens.count(257) == plain.tokens.count(257)


def test_an_example_that_does_not_fit_is_refused_not_cut():
    with pytest.raises(InputError, match=r"example 1 has \d+ tokens, and the model reads 100 at most"):
        render(demonstration(), window=100)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_trained_on_its_served_prompts_and_on_replies_that_read_back(family):
    example = demonstration()
    example["messages"] = [{"role": "system", "content": "A skill."}, *example["messages"]]
    tokenizer, messages = family_tokenizer(family), convert_to_messages(example["messages"])
    rows = Renderer(tokenizer, None, False).rows(load_examples([example])[0], "example 1")
    turns = [(row.tokens[: a.start], row.tokens[a.start : a.end]) for row in rows for a in row.actions]
    chat, script = scripted(tokenizer=tokenizer, ends=OTHER_ENDS.get(family, ()), return_token_ids=True)
    script += [tokenizer.decode(reply) for _, reply in turns]

    call, answer = (chat.invoke(messages[:turn], tools=example["tools"]) for turn in (2, 4))

    assert [one.response_metadata["prompt_token_ids"] for one in (call, answer)] == [p for p, _ in turns]
    assert (calls(call), answer.text.strip()) == (calls(messages[2]), "Done.")
    assert answer.response_metadata["token_ids"] == turns[1][1]


@pytest.mark.parametrize("family", ["granite", "smollm3", "gptoss"])
def test_a_family_is_trained_on_its_own_marks_for_a_thought(family):
    example = demonstration()
    example["messages"][3]["reasoning_content"] = "It worked."
    tokenizer = family_tokenizer(family)
    row = Renderer(tokenizer, None, True).rows(load_examples([example])[0], "example 1")[-1]
    chat, script = scripted(tokenizer=tokenizer, thinking=True)
    script.append(tokenizer.decode(row.tokens[row.actions[-1].start :]))

    reply = chat.invoke("x")

    assert (reply.additional_kwargs["reasoning_content"], reply.text) == ("It worked.", "Done.")
