"""What the agent caused is a failure with a name. Only outages are unscored."""

import sqlite3
import urllib.error

import httpx2
import pytest
import requests
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from openclaw_skill import ModelAgent, Task, evaluate, report
from openclaw_skill.errors import FatalError
from openclaw_skill.rollouts import RunStore
from openclaw_skill.tasks import Command
from tests.support.models import IMPATIENT, Scripted, tool_call
from tests.support.server import ModelServer, Raw, request_text

TASKS = [Task(f"Say {n}", str(n), id=str(n)) for n in range(10)]


def refusal(message, code="", status=400):
    return Raw(status, f'{{"error": {{"message": "{message}", "code": "{code}"}}}}')


@pytest.mark.parametrize(
    ("reply", "stop", "words"),
    [
        (refusal("This model's maximum context length is 8 tokens"), "overflow", "context window"),
        (refusal("The prompt was blocked", "content_filter"), "filtered", "content filter"),
        (refusal("The input token count (9) exceeds the maximum"), "overflow", "context window"),
        (refusal("the request exceeds the available context size", status=500), "overflow", "context window"),
        (refusal("Request too large for m on tokens per min", status=429), "overflow", "context window"),
        (refusal("m requires moderation. Your input was flagged", status=403), "filtered", "content filter"),
        (Raw(413), "rejected", "request rejected"),
        ({"finish_reason": "length"}, "cut_off", "token limit"),
        ({"finish_reason": "content_filter"}, "filtered", "content filter"),
        ({"refusal": "I cannot help."}, "filtered", "refused"),
    ],
)
def test_a_failed_reply_scores_nothing_and_is_counted_and_shown(out, reply, stop, words):
    def script(request):
        word = request_text(request).split()[-1]
        return word if int(word) < 4 else reply if isinstance(reply, Raw) else {"content": word, **reply}

    with ModelServer(script) as server:
        result = evaluate(TASKS, server.spec(), out=out)
    assert (result.score, result.errors, result.failures) == (0.4, 0, {stop: 6})
    assert words in str(result) and words in result.tasks[9].cause and words in report(out).read_text()
    with RunStore(out) as store:
        assert sum(words in rollout.feedback for rollout in store.rollouts()) == 6


@pytest.mark.parametrize(
    ("details", "stop"),
    [
        ({"stop_reason": "max_tokens"}, "cut_off"),
        ({"stop_reason": "refusal"}, "filtered"),
        ({"finish_reason": "MAX_TOKENS"}, "cut_off"),
        ({"finish_reason": "SAFETY"}, "filtered"),
        ({"stopReason": "guardrail_intervened"}, "filtered"),
        ({"done_reason": "length"}, "cut_off"),
        ({"incomplete_details": {"reason": "max_output_tokens"}}, "cut_off"),
    ],
)
def test_each_providers_word_for_it_is_understood(out, details, stop):
    model = Scripted(script=lambda _: AIMessage("0", response_metadata=details))
    result = evaluate(TASKS[:1], model, out=out)
    assert (result.score, result.failures) == (0, {stop: 1})


def test_an_overflow_with_no_http_status_is_a_failure(out):
    def script(messages):
        if messages[-1].text == "Say 0":
            raise ValueError("Requested tokens (9) exceed context window of 8")
        return "1"

    result = evaluate(TASKS[:2], Scripted(script=script), out=out)
    assert (result.score, result.failures) == (0.5, {"overflow": 1})


def test_work_that_was_done_before_a_cut_off_reply_counts(out):
    cut = AIMessage("I have now", response_metadata={"finish_reason": "length"})
    model = Scripted(script=lambda said: cut if len(said) > 1 else tool_call("exec", command="touch done"))
    result = evaluate([Task("Go", verifier=Command("test -f done"))], model, out=out)
    assert (result.score, result.failures) == (1, {})


def http_error(status):
    response = httpx2.Response(status, request=httpx2.Request("GET", "http://127.0.0.1/"))
    return httpx2.HTTPStatusError("failed", request=response.request, response=response)


@pytest.mark.parametrize(
    ("error", "score"),
    [
        (sqlite3.OperationalError("no such column: x"), 0),
        (KeyError("x"), 0),
        (http_error(422), 0),
        (http_error(503), None),
        (ConnectionRefusedError(), None),
        (httpx2.ReadTimeout("slow"), None),
        (requests.ConnectionError(), None),
        (urllib.error.URLError(ConnectionRefusedError()), None),
    ],
)
def test_a_tool_that_raises_is_a_failure_unless_its_server_is_down(out, error, score):
    @tool
    def query() -> str:
        """Query the database."""
        raise error

    model = Scripted(script=lambda messages: tool_call("query") if messages[-1].text == "Say 0" else "1")
    result = evaluate(TASKS[:2], ModelAgent(model, tools=[query]), out=out, patience=IMPATIENT)
    assert [task.score for task in result.tasks] == [score, 1]
    assert type(error).__name__ in (result.tasks[0].cause or result.tasks[0].error)


def test_an_agent_that_cannot_start_stops_the_run_and_leaves_no_score(out, monkeypatch):
    def agent(prompt: str):
        import os

        return os.environ["A_SETTING"] and prompt.split()[-1]

    with pytest.raises(FatalError, match=r"before any model replies.*KeyError: 'A_SETTING'"):
        evaluate(TASKS, agent=agent, out=out)
    monkeypatch.setenv("A_SETTING", "on")
    assert evaluate(TASKS, agent=agent, out=out).score == 1


def test_a_server_that_rejects_every_request_stops_the_run(out):
    rejection = refusal("Unsupported parameter: temperature")
    with ModelServer(lambda _: rejection) as server, pytest.raises(FatalError, match="Unsupported parameter"):
        evaluate(TASKS, server.spec(), out=out)


def test_an_agent_that_starts_on_one_task_is_scored_on_all(out):
    def agent(prompt: str):
        return {"Say 9": "9"}[prompt] if prompt == "Say 9" else 1 / 0

    assert evaluate(TASKS, agent=agent, out=out, concurrency=1).score == 0.1
