"""Each provider's own words for a failure, through its real package, and what a run does about them."""

import json
import socket
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent

from openclaw_skill import Task, evaluate
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.models import Patience, resolve_model
from openclaw_skill.models.endpoint import Endpoint
from openclaw_skill.models.failures import is_rate_limit, retry_after
from tests.support.models import IMPATIENT
from tests.support.providers import work
from tests.support.providers.catalogue import OFFERS
from tests.support.providers.server import error
from tests.support.server import Raw

TASKS = [Task(f"Please say word{n}", f"word{n}", id=str(n)) for n in range(12)]
_BAD_KEY = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}]
_DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}, {"retryDelay": "7s"}]
_RETRY_INFO = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7s"}]
_QUOTA = "You exceeded your current quota, please check your plan and billing details."


def failing(status, message, *arguments, **details):
    return lambda exchange: error(exchange.path, status, message, *arguments, **details)


def completion(reason, text=""):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": text}}
    return Raw(200, json.dumps({"id": "c", "model": "m", "choices": [choice]}))


FATAL = [
    ("openai chat", failing(401, "Incorrect API key provided"), "refused the credentials"),
    ("openai responses", failing(429, _QUOTA, code="insufficient_quota"), "has no credit"),
    ("azure", failing(404, "The API deployment for this resource does not exist."), "does not know"),
    (
        "anthropic",
        failing(400, "Your credit balance is too low to access the Anthropic API."),
        "has no credit",
    ),
    ("anthropic", failing(400, "You have reached your specified API usage limits."), "has no credit"),
    ("gemini", failing(400, "Please pass a valid key.", details=_BAD_KEY), "refused the credentials"),
    ("gemini", failing(429, _QUOTA, details=_DAILY), "daily quota"),
    ("gemini", failing(429, "Your prepayment credits are depleted."), "has no credit"),
    (
        "bedrock",
        failing(403, "The token is invalid.", "UnrecognizedClientException"),
        "refused the credentials",
    ),
    (
        "bedrock converse",
        failing(403, "The token is expired", "ExpiredTokenException"),
        "refused the credentials",
    ),
    ("bedrock converse", failing(400, "The provided model identifier is invalid."), "does not know"),
    ("openrouter", failing(402, "Insufficient credits"), "has no credit"),
    ("vllm", failing(200, "Insufficient credits", code=402), "has no credit"),
    ("deepseek", failing(402, "Insufficient Balance"), "has no credit"),
    ("ollama", failing(404, "model 'qwen3' not found"), "does not know"),
]


@pytest.mark.parametrize("own_graph", [False, True], ids=["model", "graph"])
@pytest.mark.parametrize(("name", "fault", "cause"), FATAL)
def test_what_no_retry_can_mend_stops_the_run_and_nothing_is_lost(server, out, name, fault, cause, own_graph):
    model = resolve_model(OFFERS[name].model(server))
    agent = create_agent(model) if own_graph else model
    server.fault = lambda exchange: fault(exchange) if len(server.conversations) >= 3 else None
    with pytest.raises(FatalError, match=cause):
        evaluate(TASKS[:6], agent, out=out, concurrency=1)
    assert len({str(exchange.body) for exchange in server.exchanges}) == 4
    server.fault = lambda _: None
    result = evaluate(TASKS[:6], agent, out=out, concurrency=1)
    assert (result.score, result.scored) == (1, 6)
    assert len([c for c in server.conversations if "word" in c[-1].text]) == 6


@pytest.mark.parametrize("name", [name for name, offer in OFFERS.items() if "{url}" not in offer.spec])
def test_a_spec_works_with_the_providers_own_environment(server, out, name):
    assert work.tool_task(OFFERS[name].spec, out).score == 1


@pytest.mark.parametrize(("name", "status"), [("anthropic", 401), ("gemini", 400)])
async def test_a_bad_key_is_found_at_no_cost(server, name, status):
    endpoint = Endpoint(OFFERS[name].spec, 1, IMPATIENT)
    await endpoint.check(free=True)
    server.fault = failing(status, "API key not valid.")
    with pytest.raises(FatalError, match="refused the credentials"):
        await endpoint.check(free=True)
    assert server.conversations == []


def test_a_missing_key_stops_the_run(server, out, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("HOME", str(tmp_path))
    for model in (OFFERS["anthropic"].spec, OFFERS["anthropic"].model(server, api_key="")):
        with pytest.raises((FatalError, InputError), match="ANTHROPIC_API_KEY"):
            evaluate(TASKS, model, out=out)
    assert server.exchanges == []


@pytest.mark.parametrize("name", ["ollama", "anthropic", "gemini", "bedrock converse", "openrouter"])
def test_a_server_that_is_not_running_stops_the_run(server, out, name):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = SimpleNamespace(root=f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(FatalError, match="cannot reach"):
            evaluate(TASKS, OFFERS[name].model(nowhere), out=out, patience=IMPATIENT)


_DATE = {"Date": "Mon, 04 Jan 2027 10:00:00 GMT", "Retry-After": "Mon, 04 Jan 2027 10:00:07 GMT"}
LIMITS = [
    ("openai chat", failing(429, "Rate limit reached", headers=_DATE), 7),
    ("azure", failing(429, "Too many requests", headers={"retry-after-ms": "7000", "retry-after": "8"}), 7),
    ("anthropic", failing(429, "This request would exceed your rate limit", headers={"retry-after": "7"}), 7),
    ("anthropic", failing(529, "Overloaded", "overloaded_error"), 0),
    ("gemini", failing(429, _QUOTA, details=_RETRY_INFO), 7),
    ("bedrock converse", failing(429, "Too many tokens, please wait.", "ThrottlingException"), 0),
    ("openrouter", failing(429, "Rate limit exceeded", headers={"retry-after": "7"}), 7),
]


@pytest.mark.parametrize(("name", "fault", "seconds"), LIMITS)
def test_a_rate_limit_is_known_with_the_wait_that_it_asks_for(server, name, fault, seconds):
    server.fault = fault
    with pytest.raises(Exception) as caught:
        OFFERS[name].model(server).invoke("Hi")
    assert (is_rate_limit(caught.value), retry_after(caught.value)) == (True, seconds)


@pytest.mark.parametrize("own_graph", [False, True], ids=["model", "graph"])
@pytest.mark.parametrize("name", ["openai chat", "gemini", "bedrock converse", "openrouter"])
def test_no_task_is_dropped_for_a_rate_limit(server, out, name, own_graph):
    limit = failing(429, "Slow down.", "ThrottlingException")
    server.fault = lambda exchange: limit(exchange) if 2 < len(server.exchanges) < 12 else None
    model = OFFERS[name].model(server)
    patience = Patience(first_delay=1e-5, attempts=2)
    result = evaluate(TASKS[:3], create_agent(model) if own_graph else model, out=out, patience=patience)
    assert (result.score, result.scored) == (1, 3)


@pytest.mark.parametrize("own_graph", [False, True], ids=["model", "graph"])
def test_an_outage_under_status_200_is_tried_again(server, out, own_graph):
    server.fault = lambda _: (
        completion("insufficient_system_resource") if len(server.exchanges) == 1 else None
    )
    model = OFFERS["deepseek"].model(server)
    assert evaluate(TASKS[:1], create_agent(model) if own_graph else model, out=out).score == 1


def test_openrouters_outage_is_ours_to_retry(server, out):
    server.fault = failing(502, "Bad gateway")
    with pytest.raises(FatalError, match="failed 8 times"):
        evaluate(TASKS[:1], OFFERS["openrouter"].model(server), out=out, patience=IMPATIENT)


def test_azures_content_filter_is_a_failure_and_is_not_tried_again(server, out):
    server.fault = lambda exchange: completion("content_filter") if "word0" in str(exchange.body) else None
    result = evaluate(TASKS[:2], OFFERS["azure"].model(server), out=out)
    assert [task.score for task in result.tasks] == [0, 1]
    assert str([exchange.body for exchange in server.exchanges]).count("word0") == 1
    assert "content filter" in result.tasks[0].cause


def test_a_gateway_without_the_responses_api_calls_tools_without_reasoning(server, out, caplog):
    server.fault = lambda exchange: Raw(404) if exchange.path.endswith("responses") else None
    assert work.tool_task(f"gpt-5.6-gated@{server.url}", out).score == 1
    assert server.exchanges[-1].body["reasoning_effort"] == "none"
    assert "without reasoning" in caplog.text


def test_a_server_that_cannot_call_tools_stops_the_run(server, out):
    server.fault = failing(400, "registry.ollama.ai/library/qwen3 does not support tools")
    with pytest.raises(FatalError, match="cannot call tools"):
        work.tool_task(OFFERS["ollama"].model(server), out)


@pytest.mark.parametrize(
    ("context", "tokens", "fits"), [(None, 20_000, True), (None, 50_000, False), (2_048, 5_000, False)]
)
def test_ollama_sees_the_whole_prompt_or_the_task_overflows(server, out, context, tokens, fits):
    long = Task("abc " * tokens + "word", "word")
    result = evaluate([TASKS[0], long], OFFERS["ollama"].model(server, num_ctx=context), out=out)
    assert {c[-1].text for c in server.conversations} == {TASKS[0].prompt, *([long.prompt] if fits else [])}
    assert fits or "overflowed" in result.tasks[1].cause
