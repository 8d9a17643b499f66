import json
import random
from datetime import datetime

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from transformers.utils import chat_template_utils

from openclaw_skill.agents.tool_loop import with_unreadable_calls
from openclaw_skill.models.local import tool_template
from openclaw_skill.models.local.replies import read_json_calls
from tests.models.local.families import FAMILIES, OTHER_ENDS, family_tokenizer
from tests.models.local.scripts import TOOLS, calls, prompt_text, scripted

ARGUMENTS = {"path": "é.md", "content": 'a "}] </tool_call> b'}
JSON = json.dumps(ARGUMENTS, ensure_ascii=False)
NAMED = f'{{"name": "write", "arguments": {JSON}}}'
WRITTEN = {  # a call as each family's makers document it
    "granite": f"<|tool_call|>[{NAMED}]",
    "smollm3": f"<tool_call>\n{NAMED}\n</tool_call>",
    "llama3_1": f'<|python_tag|>{{"name": "write", "parameters": {JSON}}}<|eom_id|>',
    "llama3_2": f'{{"name": "write", "parameters": {JSON}}}',
    "mistral_7b_v0_3": f"[TOOL_CALLS] [{NAMED}]",
    "mistral_nemo": f"[TOOL_CALLS][{NAMED}]",
    "mistral_medium_3_5": f"[TOOL_CALLS]write[ARGS]{JSON}",
    "gptoss": f"<|channel|>commentary to=functions.write <|constrain|>json<|message|>{JSON}<|call|>",
}
FINAL = "<|channel|>final<|message|>"
QUESTION = [SystemMessage("A skill."), HumanMessage("Do it.")]
each_family = pytest.mark.parametrize("family", FAMILIES)


def of(family, **settings):
    return scripted(tokenizer=family_tokenizer(family), ends=OTHER_ENDS.get(family, ()), **settings)


def answer(family, text):
    return FINAL + text if family == "gptoss" else text


@each_family
@pytest.mark.parametrize("return_token_ids", [False, True])
def test_a_familys_own_call_is_read_and_the_next_prompt_has_it_with_the_skill(family, return_token_ids):
    chat, script = of(family, return_token_ids=return_token_ids)
    script += [WRITTEN[family], answer(family, "Done.")]

    reply = chat.invoke(QUESTION, tools=TOOLS)
    history = [*QUESTION, reply, ToolMessage("OBSERVED", tool_call_id=reply.tool_calls[0]["id"])]
    last = chat.invoke(history, tools=TOOLS)

    assert (reply.content, calls(reply)) == ("", [("write", ARGUMENTS)])
    assert (last.content, calls(last)) == ("Done.", [])
    prompt = prompt_text(chat, history, tools=TOOLS)
    assert all(prompt.count(text) == 1 for text in ("A skill.", "Write a file.", JSON, "OBSERVED"))
    assert "Output:" not in prompt and "<|eom_id|><|eot_id|>" not in prompt
    assert tool_template(family_tokenizer(family)) == family_tokenizer(family).chat_template


@each_family
def test_two_calls_of_one_turn_are_both_shown_with_their_results(family):
    made = [{"name": "exec", "args": {"command": f"COMMAND{i}"}, "id": f"id{i}"} for i in range(2)]
    results = [ToolMessage(f"RESULT{i}", tool_call_id=f"id{i}") for i in range(2)]

    prompt = prompt_text(of(family)[0], [*QUESTION, AIMessage("", tool_calls=made), *results], tools=TOOLS)

    assert all(0 < prompt.find(f"COMMAND{i}") < prompt.find(f"RESULT{i}") for i in range(2))


@each_family
def test_a_call_that_was_cut_off_is_invalid_and_the_conversation_goes_on(family):
    chat, script = of(family)
    script.append(WRITTEN[family])

    reply = chat.invoke(QUESTION, tools=TOOLS, stop=[".md"])

    assert (calls(reply), len(reply.invalid_tool_calls)) == ([], 1)
    assert "not valid JSON" in prompt_text(chat, [*QUESTION, *with_unreadable_calls(reply)], tools=TOOLS)


@each_family
def test_a_call_can_be_forced_by_name(family):
    chat, script = of(family, return_token_ids=True)
    script.append(WRITTEN[family].removeprefix("<|python_tag|>"))
    opening = chat._request(QUESTION, tools=TOOLS, tool_choice="write").rules.opening

    assert opening and script[0].startswith(opening)
    assert calls(chat.invoke(QUESTION, tools=TOOLS, tool_choice="write")) == [("write", ARGUMENTS)]


@each_family
def test_plain_and_structured_replies_have_no_marks_and_stream_as_they_are(family):
    chat, script = of(family)
    script += [answer(family, text) for text in ("Yes.", "Yes.", '{"a": 1}')]

    assert chat.invoke("x").content == "Yes."
    assert "".join(chunk.text for chunk in chat.stream("x")) == "Yes."
    assert json.loads(chat.invoke("x", regex=r'\{"a": [0-9]\}').content) == {"a": 1}


@pytest.mark.parametrize(
    ("family", "asked", "text"),
    [
        ("granite", "<think></think>", "<think>Hmm.</think><response>Yes.</response>"),
        ("smollm3", "Mode: /think", "<think>\nHmm.\n</think>\nYes."),
        ("mistral_medium_3_5", '"high"', "[THINK]Hmm.[/THINK]Yes."),
        (
            "gptoss",
            "Reasoning: medium",
            f"<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant{FINAL}Yes.",
        ),
    ],
)
def test_thinking_is_asked_for_beside_a_system_message_and_kept_apart(family, asked, text):
    chat, script = of(family, thinking=True)
    script += [text, text]

    reply = chat.invoke(QUESTION)

    assert (reply.additional_kwargs["reasoning_content"], reply.content) == ("Hmm.", "Yes.")
    assert "".join(chunk.text for chunk in chat.stream(QUESTION)) == "Yes."
    assert asked in prompt_text(chat, QUESTION)
    assert asked not in prompt_text(chat, QUESTION, thinking=False)


@each_family
def test_a_prompt_is_the_same_on_another_day(family, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls):
            return cls(2041, 2, 3)

    chat, _ = of(family)
    today = prompt_text(chat, [HumanMessage("x")])
    monkeypatch.setattr(chat_template_utils, "datetime", Later)

    assert prompt_text(chat, [HumanMessage("x")]) == today


def test_granite_is_told_how_to_call_beside_a_system_message():
    assert "respond only with <|tool_call|>" in prompt_text(of("granite")[0], QUESTION, tools=TOOLS)


@pytest.mark.parametrize("tools", [[], TOOLS])
@pytest.mark.parametrize("messages", [QUESTION, QUESTION[1:]])
def test_smollm3s_system_turn_is_closed_once(messages, tools):
    prompt = prompt_text(of("smollm3")[0], messages, tools=tools)

    assert [turn.count("<|im_end|>") for turn in prompt.split("<|im_start|>")] == [0, 1, 1, 0]


@pytest.mark.parametrize("text", ["<think>", "a</tool_call>", "<tool_response><code>", "<|im_end|>"])
def test_a_grammar_can_spell_an_added_token(text):
    chat, script = of("smollm3")
    script.append("x")

    assert chat.with_structured_output({"const": text}).invoke("x") == text


def test_a_call_may_escape_any_character():
    chat, script = of("granite")
    script.append(r'<|tool_call|>[{"name": "exec", "arguments": {"command": "echo \u0027a\u0027 \u003e b"}}]')

    assert calls(chat.invoke("x", tools=TOOLS)) == [("exec", {"command": "echo 'a' > b"})]


def test_llamas_other_json_is_no_call():
    chat, script = of("llama3_2")
    script += ['{"name": "Ada"}', 'Like this: {"name": "write", "parameters": {}}']

    assert [chat.invoke("x", tools=TOOLS).content for _ in script] == script


def test_a_syntax_that_the_tokenizer_declares_is_read_by_transformers():
    tokenizer = family_tokenizer("glm4moe")
    pair = r"<arg_key>(?P<key>.*?)</arg_key>\s*<arg_value>(?P<value>.*?)</arg_value>"
    tokenizer.response_template = {
        "start_anchor": "<|assistant|>",
        "fields": {
            "reasoning_content": {"open_pattern": r"\s*<think>", "close": "</think>"},
            "content": {},
            "tool_calls": {
                "open_pattern": r"<tool_call>(?P<name>\w+)\n",
                "close": "</tool_call>",
                "repeats": True,
                "content": "xml-inline",
                "content_args": {"tag_pattern": pair},
                "transform": {"function": {"name": "{name}", "arguments": "{content}"}},
            },
        },
    }
    chat, script = scripted(tokenizer=tokenizer, ends=OTHER_ENDS["glm4moe"])
    call = "\n<tool_call>exec\n<arg_key>timeout</arg_key>\n<arg_value>7</arg_value>\n</tool_call>"
    script += [f"Look.{call}", call]

    reply = chat.invoke("x", tools=TOOLS)

    assert (reply.content, calls(reply)) == ("Look.", [("exec", {"timeout": 7})])
    assert calls(chat.invoke("x", tools=TOOLS, tool_choice="exec")) == calls(reply)


def test_any_argument_survives_a_list_of_calls():
    rng, parts = random.Random(0), ["[CALLS]", "]", "}", '"', "\\", "\n", "é", ", "]
    for _ in range(200):
        made = [("f", {"x": "".join(rng.choices(parts, k=5))}) for _ in range(rng.randint(1, 3))]
        listed = json.dumps([{"name": name, "arguments": arguments} for name, arguments in made])

        message = read_json_calls(f"So: [CALLS] {listed}", r"\[CALLS\]", "id")

        assert (message.content, calls(message), message.invalid_tool_calls) == ("So:", made, [])
