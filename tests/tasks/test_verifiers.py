import asyncio
import json
import math
import random
import sys

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from openclaw_skill import evaluate
from openclaw_skill.errors import InputError, VerifierError
from openclaw_skill.tasks import (
    Attempt,
    Command,
    Number,
    Regex,
    Rubric,
    Score,
    Task,
    choice,
    exact_match,
    token_f1,
)
from openclaw_skill.tasks.score import verify
from openclaw_skill.tasks.transcript import count_tokens, render_transcript
from tests.support.models import Scripted, text_of, tool_call
from tests.support.suites import runs


@pytest.mark.parametrize(
    ("verifier", "answer", "expected", "score"),
    [
        (exact_match, "The Eiffel tower.", "eiffel Tower", 1),
        (exact_match, "<answer>no</answer> or <answer> Paris </answer>", "Paris", 1),
        (exact_match, "It is Paris", "Paris", 0),
        (exact_match, "cafe\u0301", "Café", 1),
        (exact_match, "1,000", "1000", 1),
        (exact_match, "-5", "5", 0),
        (exact_match, "1.5", "15", 0),
        (exact_match, "1234", "01234", 0),
        (exact_match, "C", "C++", 0),
        (exact_match, "", "A", 0),
        (exact_match, "the", "A", 0),
        (exact_match, "<", ">", 0),
        (exact_match, "\N{MINUS SIGN}5", "5", 0),
        (exact_match, "\N{MINUS SIGN}5", "-5", 1),
        (exact_match, "-$5", "$5", 0),
        (exact_match, ".5", "5", 0),
        (exact_match, "-.5", ".5", 0),
        (exact_match, "...5", "5", 1),
        (exact_match, "1,5", "15", 0),
        (exact_match, "1,00,000", "100000", 1),
        (exact_match, "कम", "काम", 0),
        (exact_match, "काम।", "काम", 1),
        (token_f1, "red big car", "the red car", 0.8),
        (Number(), "2 + 2 makes $1,234.50.", "1234.5", 1),
        (Number(), "pages 3-4", "4", 1),
        (Number(), "\N{MINUS SIGN}4", "4", 0),
        (Number(0.01), ".334", "0.333", 1),
        (Number(), "none", "0", 0),
        (Number(), "答案是42", "42", 1),
        (Number(), "1/4", "3/4", 0),
        (Number(), "It is 3/4.", "0.75", 1),
        (Number(), "1/0", "1", 0),
        (choice, "The answer is B. Option A is wrong.", "B", 1),
        (choice, "B. Option A is wrong.", "B", 1),
        (choice, "A. No. B. No. The correct option is C.", "C", 1),
        (choice, "I take option C", "C", 1),
        (choice, "ANSWER IS C, OF ALL ANSWERS", "C", 1),
        (choice, "(b)", "B", 1),
        (choice, "B. Paris", "B", 1),
        (choice, "A good guess. The answer is C.", "C", 1),
        (choice, "A good question", "A", 0),
        (choice, r"so \boxed{D}", "D", 1),
        (Regex(r"^\d{4}$"), "1999", "", 1),
        (Regex(r"^\d{4}$"), "in 1999", "", 0),
    ],
)
def test_answers(verifier, answer, expected, score):
    assert verifier(Attempt(Task("q", expected), answer)).value == pytest.approx(score)


@pytest.mark.parametrize("result", [Score(0.5, "why"), (0.5, "why"), {"score": 0.5, "feedback": "why"}])
async def test_any_callable_sync_or_async(result):
    async def later(_):
        return result

    for verifier in (lambda _: result, later, lambda attempt: later(attempt)):
        assert await verify(Attempt(Task("q", verifier=verifier), "")) == Score(0.5, "why")


@pytest.mark.parametrize("result", [math.nan, math.inf, 1.01, -1, None, "1"])
async def test_what_is_not_a_score_is_an_error(result):
    with pytest.raises(VerifierError, match="not a number from 0 to 1"):
        await verify(Attempt(Task("q", verifier=lambda _: result), ""))


def test_a_command_checks_the_real_workspace_with_files_that_the_agent_never_sees(out):
    def act(messages):
        return "sorted" if messages[-1].type == "tool" else tool_call("exec", command="ls; sort a > b")

    model = Scripted(script=act)
    check = Command('diff b key && grep -q sorted "$ANSWER_FILE"', {"key": "1\n2\n"})
    tasks = [
        Task("Sort a", files={"a": "2\n1\n"}, verifier=check),
        Task("Sort a", files={"a": "3\n1\n"}, verifier=check),
        Task("Sort a", files={"a": "4\n"}, verifier=lambda attempt: attempt.read_text("b") == "4\n"),
    ]
    assert [task.score for task in evaluate(tasks, model, out=out).tasks] == [1, 0, 1]
    assert all("key" not in text_of(call) for call in model.calls)


def test_a_rubric_is_the_mean_of_the_judges_criteria(out):
    judge = Scripted(model="judge", script=lambda _: json.dumps({"reason": "half", "scores": [1, 0]}))
    poet, tasks = Scripted(script=lambda _: "Roses"), [Task("A poem", verifier=Rubric(["Short", "Rhymes"]))]
    with pytest.raises(InputError, match="name a judge"):
        evaluate(tasks, poet, out=out)
    assert not poet.calls
    [result] = evaluate(tasks, poet, judge=judge, out=out).tasks
    assert (result.score, result.details) == (0.5, {"Short": 1, "Rhymes": 0})
    assert "Roses" in text_of(judge.calls[0])


@pytest.mark.parametrize("seed", range(20))
def test_a_shortened_transcript_fits_and_keeps_each_call_with_its_result(seed):
    rng = random.Random(seed)
    messages = [HumanMessage("task " * rng.randrange(1, 500))]
    for _ in range(rng.randrange(60)):
        messages += [
            tool_call("exec", command="ls"),
            ToolMessage("x" * rng.randrange(3000), tool_call_id="1"),
        ]
    limit = rng.randrange(100, 3000)
    text = render_transcript([*messages, AIMessage("done")], limit)
    assert count_tokens(text) <= limit
    assert text.count("Agent calls") == text.count("Result:")
    assert text.startswith("User: task")
    assert text.endswith("Agent: done")


@pytest.mark.parametrize(
    ("verifier", "cause"),
    [(lambda _: next(iter(())), "StopIteration"), (lambda _: sys.exit(1), "SystemExit")],
)
async def test_a_verifier_that_exits_or_runs_out_of_items_is_an_error_not_a_hang(verifier, cause):
    with pytest.raises(VerifierError, match=cause):
        await asyncio.wait_for(verify(Attempt(Task("q", verifier=verifier), "")), 60)


@pytest.mark.parametrize(
    ("command", "score"),
    [("echo 1 >b", 1), ("touch b; ln -s b key", 0), ("touch b; ln b key", 0), ("mkdir key", 0)],
)
def test_what_the_agent_leaves_in_place_of_a_hidden_file_gains_it_nothing(out, command, score):
    check = Command("./check", {"key": "1\n", "check": "#!/bin/sh\ncmp b key"})
    assert evaluate([Task("Write b", verifier=check)], runs(command), out=out).score == score
