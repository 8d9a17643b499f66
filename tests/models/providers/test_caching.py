"""On a server that bills by Anthropic's caching rules."""

import asyncio
import json

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import SystemMessage

from openclaw_skill import ModelAgent, SkillMiddleware, Task, evaluate, skill_agent
from openclaw_skill.models import prefixes
from openclaw_skill.rollouts import Run
from openclaw_skill.skills import Skill
from tests.support.apps import add, ask
from tests.support.providers import work
from tests.support.providers.catalogue import CLAUDES, OFFERS
from tests.support.providers.server import error

LONG = Skill("sums", "Add numbers.", "Carry the one where you must. " * 300)
LONG_TOKENS = len(LONG.body) // 4
TASKS = [Task(f"Add {n} and 1", str(n + 1)) for n in range(6)]


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """On a busy machine the first call may take longer than the others would wait."""
    monkeypatch.setattr(prefixes, "_WRITE_SECONDS", 500)


@pytest.fixture(params=[*CLAUDES, "gateway"])
def claude(request, server):
    is_gateway = request.param == "gateway"
    yield f"claude-fable-5-1@{server.url}" if is_gateway else OFFERS[request.param].model(server)
    assert server.refusals == []


def test_rollouts_write_their_skill_once_and_pay_in_full_for_nothing(server, claude, out):
    assert evaluate(TASKS, ModelAgent(claude, tools=[add]), skills=LONG, out=out).score == 1
    billed = server.cache.billed
    assert LONG_TOKENS < billed["write"] < 2 * LONG_TOKENS
    assert billed["read"] > (3 * len(TASKS) - 1) * LONG_TOKENS
    assert billed["input"] < 10


def test_a_deployed_thread_reads_all_of_its_last_request_from_the_cache(server, claude):
    always = Skill("style", "Style.", LONG.body, metadata={"always": "true"})
    work.thread(claude, [always, work.REFUNDS, Skill("pdf", work.PDF.description, "Use qpdf.")])
    usages = [exchange.usage for exchange in server.exchanges]
    assert [usage["read"] for usage in usages[1:]] == [u["read"] + u["write"] for u in usages[:-1]]


def test_a_rollout_and_the_deployed_agent_send_the_same(server, claude, out):
    evaluate(TASKS[:1], ModelAgent(claude, tools=[add]), skills=LONG, out=out)
    proven = [exchange.body for exchange in server.exchanges[-3:]]
    ask(skill_agent(claude, [add], skills=LONG), TASKS[0].prompt)
    assert [exchange.body for exchange in server.exchanges[-3:]] == proven


async def test_optimizer_calls_cache_what_they_begin_with_and_nothing_else(server, claude, out):
    prompts = [f"Improve this.\n\n{LONG.body}\n\nCase {n}: {'It failed. ' * 500}" for n in range(5)]
    async with Run(out) as run:
        await run.model(claude, "optimizer").reply(prompts[0])
        assert server.cache.billed["write"] == 0
        await asyncio.gather(*map(run.model(claude, "optimizer").reply, prompts[1:]))
    assert server.cache.billed["read"] == 3 * server.cache.billed["write"] > 3 * LONG_TOKENS
    assert {conversation[-1].text for conversation in server.conversations} >= set(prompts)


def test_rival_skills_share_the_history_of_a_tree(server, out):
    def wordy(messages):
        reply = work.worker(messages)
        return f"{reply} {LONG.body}" if isinstance(reply, str) and reply.isdigit() else reply

    server.script = wordy
    work.tree([OFFERS["anthropic"].model(server)], out, concurrency=1)
    usages = [
        exchange.usage
        for exchange, messages in zip(server.exchanges, server.conversations, strict=True)
        if messages[-1].type == "human"
        and LONG.body in messages[-2:][0].text
        and messages[-2:][0].type == "ai"
    ]
    first, *others = usages
    assert first["write"] > LONG_TOKENS
    assert min(usage["read"] for usage in others) > LONG_TOKENS


@pytest.mark.parametrize("way", ["deepagents", "middleware", "system prompt"])
def test_an_application_that_places_marks_of_its_own_gets_no_others(server, way):
    model, skills = OFFERS["anthropic"].model(server), SkillMiddleware(LONG)
    mark = {"type": "ephemeral", "ttl": "1h"}
    if way == "deepagents":
        graph = create_deep_agent(model, [add], middleware=[skills])
    elif way == "middleware":
        graph = create_agent(model, [add], middleware=[skills, AnthropicPromptCachingMiddleware(ttl="1h")])
    else:
        own = SystemMessage([{"type": "text", "text": "Be kind.", "cache_control": mark}])
        graph = create_agent(model, [add], system_prompt=own, middleware=[skills])
    assert graph.invoke({"messages": ["Hello", ("ai", "Hi."), "Add 1 and 1"]})["messages"][-1].text == "2"
    sent = json.dumps(server.exchanges[-1].body)
    assert sent.count('"cache_control"') == sent.count('"ttl"') > 0
    assert server.refusals == []


def test_bedrocks_older_class_caches_when_it_goes_through_converse(server, out):
    model = OFFERS["bedrock"].model(server, beta_use_converse_api=True)
    assert evaluate(TASKS[:1], ModelAgent(model, tools=[add]), skills=LONG, out=out).score == 1
    assert (server.cache.billed["input"], server.refusals) == (0, [])


def test_caching_can_be_turned_off(server, out):
    work.tool_task(OFFERS["anthropic"].model(server, model_kwargs={"cache_control": None}), out)
    assert "cache_control" not in str([exchange.body for exchange in server.exchanges])


def test_a_model_that_refuses_marks_gets_none(server, out):
    words = "You invoked an unsupported model or your request did not allow prompt caching."
    server.fault = lambda exchange: "cachePoint" in str(exchange.body) and error(exchange.path, 403, words)
    model = (
        OFFERS["bedrock converse"].model(server).model_copy(update={"model_id": "anthropic.claude-3-haiku"})
    )
    assert work.tool_task(model, out).score == 1


def test_recent_gpt_models_get_a_breakpoint_after_the_skill_and_store_nothing(server, out):
    work.tool_task(OFFERS["openai responses"].model(server), out)
    body = server.exchanges[-1].body
    assert body["input"][0]["content"][-1]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert body["store"] is False
