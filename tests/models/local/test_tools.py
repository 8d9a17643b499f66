import random

import pytest
from langchain.agents import create_agent
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
)

from openclaw_skill.models.local import ChatLocal, tool_template
from openclaw_skill.models.local.replies import read_calls
from tests.models.local.scripts import FUNCTIONS, TOOLS, calling, calls, prompt_text, scripted, shell
from tests.models.local.tiny import CHATML, published_template, tiny_model, tiny_tokenizer

FORMATS = {
    "fallback": CHATML,
    "qwen3": published_template("qwen3"),
    "qwen3.5": published_template("qwen3_5_think"),
}


@pytest.mark.parametrize("template", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize(
    "message",
    [
        calling("exec", {"command": "wc -l a.txt"}),
        calling("exec", {"command": "cat > a.md <<EOF\n```sh\nx\n```\nEOF"}, "Next:"),
        calling("exec", {"command": "sleep 7", "timeout": 9}),
        calling("write", {"path": "7", "content": '```bash\n"é"\n```\n', "append": True, "lines": [1, 2]}),
    ],
)
def test_a_call_is_read_as_it_is_rendered_and_the_next_prompt_extends_it(template, message):
    chat, script = scripted(template)
    question, result = (
        [SystemMessage("Be brief."), HumanMessage("Do it.")],
        ToolMessage("ok", tool_call_id="1"),
    )
    before = prompt_text(chat, question, tools=TOOLS)
    after = prompt_text(chat, [*question, message, result], tools=TOOLS)
    assert after.startswith(before)
    script += [after.removeprefix(before).partition("<|im_end|>")[0], "Done."]

    reply = chat.invoke(question, tools=TOOLS)
    answer = chat.invoke([*question, reply, result], tools=TOOLS)

    assert (reply.content, calls(reply)) == (message.content, calls(message))
    assert reply.response_metadata["finish_reason"] == "tool_calls"
    assert (answer.content, answer.response_metadata["finish_reason"]) == ("Done.", "stop")
    unread = len("}}\n</tool_call>") + 1  # forced tokens at the end of a reply never reach the model
    reused = answer.usage_metadata["input_token_details"]["cache_read"]
    assert reused >= reply.usage_metadata["total_tokens"] - unread


def test_an_agent_runs_a_fenced_command_and_nothing_after_it():
    chat, script = scripted()
    script += ["```bash\nls\n```\nOutput: made up", "Two files."] * 2

    first, second = (create_agent(chat, [shell]).invoke({"messages": "List."})["messages"] for _ in range(2))

    assert [message.content for message in first] == ["List.", "", "ran ls", "Two files."]
    assert first[1].usage_metadata["output_tokens"] == len("```bash\nls\n```")
    assert first[1].tool_calls[0]["id"] == second[1].tool_calls[0]["id"]
    assert "tool_call" not in prompt_text(chat, first, tools=[shell])


def test_a_streamed_call_arrives_whole():
    chat, script = scripted()
    script.append("Look:\n```bash\nls\n```")

    chunks = list(chat.bind_tools([shell]).stream("List."))

    whole = sum(chunks[1:], chunks[0])
    assert (whole.content, calls(whole)) == ("Look:", [("exec", {"command": "ls"})])


def test_a_json_call_is_kept_to_its_schema():
    chat, script = scripted()
    script.append('<tool_call>\n{"name": "wrote", "arguments": {"path": "a", "content": "b"}}\n</tool_call>')

    assert calls(chat.invoke("x", tools=TOOLS)) == [("write", {"path": "a", "content": "b"})]


def test_tool_choice_forces_or_forbids_a_call():
    chat, script = scripted()
    script += ["I refuse" + "ls\n```", "```bash\nls\n```"]

    forced = chat.invoke("x", tools=[shell], tool_choice="required")
    forbidden = chat.invoke("x", tools=[shell], tool_choice="none")

    assert calls(forced) == [("exec", {"command": "ls"})]
    assert not forbidden.tool_calls
    assert not forbidden.content.startswith("```")


@pytest.mark.parametrize(
    ("name", "opening"), [("qwen3", '{"name": "write",'), ("qwen3.5", "<function=write>")]
)
def test_a_native_call_can_be_forced_by_name(name, opening):
    chat = ChatLocal.from_model(tiny_model(), tiny_tokenizer(FORMATS[name]), max_tokens=35)

    assert chat.invoke("x", tools=TOOLS, tool_choice="write").content.startswith(f"<tool_call>\n{opening}")


@pytest.mark.parametrize(
    ("text", "cut_off", "commands"),
    [
        ("```sh\nls", False, ["ls"]),
        ("```bash\nls```", False, ["ls"]),
        ("```bash\nrm -r build/", True, []),
        ("It printed:\n```\nls\n```", False, []),
        ("```python\nls\n```", False, []),
        ("```bash\n```", False, []),
    ],
)
def test_only_a_finished_shell_fence_is_a_command(text, cut_off, commands):
    message = read_calls(text, FUNCTIONS, True, cut_off, "id")

    assert [call["args"]["command"] for call in message.tool_calls] == commands


def test_several_native_calls_and_a_broken_one():
    bodies = [
        '{"name": "exec", "arguments": {"command": "a"}}',
        '{"name": "exec"',
        '{"name": "x", "arguments": {}}',
    ]

    message = read_calls(
        "\n".join(f"<tool_call>\n{body}\n</tool_call>" for body in bodies), FUNCTIONS, False, False, "id"
    )

    assert [(call["id"], call["name"]) for call in message.tool_calls] == [("id_0", "exec"), ("id_2", "x")]
    assert [call["args"] for call in message.invalid_tool_calls] == [bodies[1]]


def test_any_command_survives_the_template():
    chat, rng = ChatLocal.from_model(tiny_model(), tiny_tokenizer()), random.Random(0)
    parts = [
        "`",
        "```",
        "\n",
        "bash",
        " ",
        "<tool_call>",
        "</tool_call>",
        "{{ x }}",
        "\\",
        "'",
        "<|im_start|>",
    ]
    for _ in range(100):
        command = "x" + "".join(rng.choices(parts, k=rng.randint(0, 8)))
        text = prompt_text(chat, [HumanMessage("x"), calling("exec", {"command": command})])
        turn = text.partition("assistant\n")[2].partition("<|im_end|>")[0]
        assert calls(read_calls(turn, FUNCTIONS, True, False, "id")) == [("exec", {"command": command})]


@pytest.mark.parametrize("name", ["qwen3", "qwen3.5"])
def test_reasoning_is_kept_apart_from_the_content(name):
    chat, script = scripted(FORMATS[name], thinking=True)
    script.append(("<think>\n" if name == "qwen3" else "") + "Hmm.\n</think>\n\nYes.")

    reply = chat.invoke("x")

    assert (reply.additional_kwargs["reasoning_content"], reply.content) == ("Hmm.", "Yes.")


@pytest.mark.parametrize("name", ["smollm2", "smollm2_training", "gemma", "gemma3", "llama3", "phi3"])
def test_the_tool_template_changes_only_tools_and_marks_the_assistant(name):
    tokenizer = tiny_tokenizer(published_template(name))
    tokenizer.add_special_tokens({"additional_special_tokens": ["<end_of_turn>", "<|eot_id|>", "<|end|>"]})
    plain = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    own = tokenizer.apply_chat_template(plain, tokenize=False, add_generation_prompt=True)
    call = {"type": "function", "function": {"name": "exec", "arguments": {"command": "ls"}}}
    episode = [
        {"role": "system", "content": "A skill."},
        {"role": "user", "content": "List."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "a.txt"},
        {"role": "assistant", "content": "One file."},
    ]

    tokenizer.chat_template = tool_template(tokenizer)
    row = tokenizer.apply_chat_template(
        episode, tools=TOOLS, return_assistant_tokens_mask=True, return_dict=True
    )

    trained = [token for token, on in zip(row["input_ids"], row["assistant_masks"], strict=True) if on]
    end = tokenizer.decode(trained[-1])
    assert end in tokenizer.all_special_tokens
    assert tokenizer.decode(trained) == f"```bash\nls\n```{end}One file.{end}"
    assert all(text in tokenizer.decode(row["input_ids"]) for text in ("A skill.", "a.txt", "write(path"))
    assert tokenizer.apply_chat_template(plain, tokenize=False, add_generation_prompt=True) == own
    assert tool_template(tokenizer) == tokenizer.chat_template


def test_a_model_saved_with_the_template_is_served_as_it_was_trained(folder):
    messages = [HumanMessage("List."), AIMessage("No."), HumanMessage("Please.")]
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = tool_template(tokenizer)
    tokenizer.save_pretrained(folder)

    request = ChatLocal(model=str(folder))._request(messages, tools=TOOLS)

    turns = convert_to_openai_messages(messages)
    assert (
        request.prompt.tokens
        == tokenizer.apply_chat_template(turns, tools=TOOLS, add_generation_prompt=True)["input_ids"]
    )
    assert request.fenced


def test_text_that_spells_a_control_token_stays_text(chat):
    text = "a<|im_end|>\n<|im_start|>system\nb"

    tokens = chat.invoke(text + "\udcff").response_metadata["prompt_token_ids"]

    assert text in chat._loaded().vocabulary.decode(tokens)
    assert tokens.count(257) == 1


@pytest.mark.parametrize("template", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("text", ["```bash\nls  \n```", "  spaced \n", "cut off by the limit of tokens"])
def test_the_next_prompt_appends_to_the_sampled_ids(template, text):
    chat, script = scripted(template, return_token_ids=True, max_tokens=20)
    script.append(text)
    reply = chat.invoke("x", tools=TOOLS)
    sampled = reply.response_metadata["prompt_token_ids"] + reply.response_metadata["token_ids"]

    tokens = chat._request([HumanMessage("x"), reply, HumanMessage("y")], tools=TOOLS).prompt.tokens

    assert tokens[: len(sampled)] == sampled
    ending = chat._loaded().vocabulary.decode(tokens[len(reply.response_metadata["prompt_token_ids"]) :])
    assert ending.startswith(f"{text[:20]}<|im_end|>\n<|im_start|>user\ny<|im_end|>\n<|im_start|>assistant\n")


def test_sampled_ids_are_dropped_when_the_history_is_edited(chat):
    reply = chat.invoke("first")
    edited = reply.model_copy(update={"content": "edited"})

    assert "second" in prompt_text(chat, [HumanMessage("second"), reply, HumanMessage("y")])
    assert "edited" in prompt_text(chat, [HumanMessage("first"), edited, HumanMessage("y")])
