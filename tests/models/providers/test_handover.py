"""Any provider can go on with what another began."""

from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from openclaw_skill import ModelAgent, Task, evaluate, skill_agent
from openclaw_skill.models import resolve_model
from openclaw_skill.models.providers import adapted
from openclaw_skill.rollouts import Run
from openclaw_skill.skills import link_path
from tests.support.apps import PDF, REFUNDS, add, ask
from tests.support.models import Scripted
from tests.support.providers import work
from tests.support.providers.catalogue import CLAUDES, OFFERS


def test_each_continues_a_transcript_that_all_the_others_wrote(server):
    """Twice round, so each also meets its own replies among the others'."""
    graphs = {name: skill_agent(offer.model(server), [add]) for name, offer in OFFERS.items()}
    for graph in graphs.values():  # what is refused once, for a model with a misleading name
        graph.invoke({"messages": ["Hello", AIMessage("Hi."), "Add 0 and 0"]})
    server.refusals.clear()
    messages = []
    for number, (name, graph) in enumerate([*graphs.items()] * 2):
        messages = graph.invoke({"messages": [*messages, HumanMessage(f"Add {number} and 1")]})["messages"]
        assert (name, messages[-1].text) == (name, str(number + 1))
        assert [m.text for m in server.conversations[-1]] == [m.text for m in messages[:-1]]
    assert server.refusals == []


def test_a_tree_is_searched_by_several_providers(server, out):
    names = ("anthropic", "openai responses", "gemini", "ollama", "deepseek")
    result = work.tree([OFFERS[name].model(server) for name in names], out)
    assert [(tree.status, len(tree.path)) for tree in result.trees] == [("verified", 2)]
    assert server.refusals == []


async def test_a_model_of_any_other_kind_gets_the_text_and_the_calls(server, out):
    graph = skill_agent(OFFERS["anthropic"].model(server), [add])
    written, other = (
        (await graph.ainvoke({"messages": "Add 1 and 1"}))["messages"],
        Scripted(script=lambda _: "OK"),
    )
    async with Run(out) as run:
        await run.model(other, "target").reply([*written, HumanMessage("Go on")])
    assert [message.content for message in other.calls[0]] == ["Add 1 and 1", "", "2", "", "2", "2", "Go on"]
    assert other.calls[0][1].tool_calls[0]["id"] == other.calls[0][2].tool_call_id


@pytest.mark.parametrize("name", ["ollama", "gemini", "anthropic", "deepseek", "openai chat"])
def test_a_reply_from_before_replies_were_signed_is_known_by_its_provider(server, name):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "c2VhbGVk"}
    old = AIMessage(
        [thought, {"type": "text", "text": "Hi."}], response_metadata={"model_provider": "anthropic"}
    )
    graph = skill_agent(OFFERS[name].model(server), [add])
    assert graph.invoke({"messages": ["Hello", old, "Add 1 and 1"]})["messages"][-1].text == "2"
    assert server.refusals == []


@pytest.mark.parametrize("name", ["vllm", "gemini", "bedrock converse", "ollama"])
def test_a_call_with_unreadable_arguments_does_not_spoil_the_conversation(server, name):
    broken = AIMessage("", invalid_tool_calls=[{"name": "add", "args": "{", "id": "bad", "error": None}])
    messages = ["Add 1 and 1", broken, ToolMessage("Not JSON.", tool_call_id="bad")]
    reply = adapted(resolve_model(OFFERS[name].model(server))).bind_tools([add]).invoke(messages)
    assert ([call["name"] for call in reply.tool_calls], server.refusals) == (["add"], [])


@pytest.mark.parametrize("name", CLAUDES)
def test_claude_gets_its_thinking_back_for_as_long_as_nothing_before_it_has_changed(server, name):
    work.thread(OFFERS[name].model(server), [REFUNDS, replace(PDF, files={}, executable=frozenset())])
    replies = sum(message.type == "ai" for message in server.conversations[-1])
    assert str(server.exchanges[-1].body).count("'signature'") == replies == 9


@pytest.mark.parametrize("name", CLAUDES)
def test_claude_follows_a_path_whose_stages_change_what_came_before(server, name):
    request = "Refund the order. Merge the PDF documents."
    path = link_path([REFUNDS, PDF], [request])
    state = ask(skill_agent(OFFERS[name].model(server), [add], skills=path, mode="stages"), request)
    used = [list(m.response_metadata["skills"]) for m in state["messages"] if m.type == "ai"]
    assert (used, server.refusals) == ([["refunds"], ["pdf"]], [])


@pytest.mark.parametrize("name", ["deepseek", "deepseek by url"])
def test_deepseeks_reasoning_comes_back_from_a_stream_too(server, name):
    graph = skill_agent(OFFERS[name].model(server), [add])
    *_, (last, _) = (
        pair for pair in graph.stream({"messages": "Add 1 and 1"}, stream_mode="messages") if pair[0].text
    )
    assert (last.text, server.exchanges[-1].body["stream"], server.refusals) == ("2", True, [])


def test_gemini_is_given_a_tools_whole_schema(server, out):
    properties = {"level": {"enum": [1, 2]}, "rows": {"type": "array"}, "note": {"type": ["string", "null"]}}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    odd = add.model_copy(update={"name": "odd", "args_schema": schema})
    agent = ModelAgent(OFFERS["gemini"].model(server), tools=[add, odd])
    assert evaluate([Task("Add 1 and 1", "2")], agent, out=out).score == 1
    (tool,) = server.exchanges[-1].body["tools"]
    (declared,) = (value for value in tool["functionDeclarations"][1].values() if isinstance(value, dict))
    assert (declared["properties"], server.refusals) == (properties, [])


@pytest.mark.parametrize("name", ["openai responses", "anthropic", "ollama"])
def test_the_users_model_is_left_as_it_was(server, out, name):
    model = OFFERS[name].model(server)
    before = type(model), dict(model)
    work.tool_task(model, out)
    assert (type(model), dict(model)) == before
