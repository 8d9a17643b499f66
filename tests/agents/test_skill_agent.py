import asyncio
import inspect
from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, dynamic_prompt
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from openclaw_skill import Task, evaluate
from openclaw_skill.agents import ModelAgent
from openclaw_skill.agents.chooser import select_skills
from openclaw_skill.agents.middleware import SkillMiddleware
from openclaw_skill.agents.skill_agent import CreateAgentOptions, skill_agent
from openclaw_skill.errors import InputError
from openclaw_skill.skills import Skill, SkillSet
from tests.support.apps import PDF, REFUNDS, add, as_sent, ask
from tests.support.models import Scripted, text_of, tool_call
from tests.support.server import ModelServer

both_ways = pytest.mark.parametrize("sync", [True, False], ids=["sync", "async"])


def replying(*replies):
    """A model that gives these replies to each request, then the last result it saw."""

    def script(messages):
        turn = sum(
            m.type == "ai" for m in messages[max(i for i, m in enumerate(messages) if m.type == "human") :]
        )
        return replies[turn].model_copy(deep=True) if turn < len(replies) else messages[-1].text

    return Scripted(script=script)


UNREADABLE = [{"name": "add", "args": "{", "id": "broken", "error": None}]
CLUMSY = [
    tool_call("subtract", a=1),
    tool_call("add", a="one"),
    AIMessage("", invalid_tool_calls=UNREADABLE),
    AIMessage(
        "",
        tool_calls=tool_call("add", a=1, b=1).tool_calls,
        invalid_tool_calls=[{**UNREADABLE[0], "id": "b2"}],
    ),
    tool_call("exec", command="/tmp/skills/pdf/scripts/merge.sh"),
    tool_call("read"),
]


@both_ways
@pytest.mark.parametrize("sandbox", [None, "local"])
@pytest.mark.parametrize("prompt", ["Merge the PDFs", "Refund the order and merge the PDFs", "Hello"])
def test_it_sends_the_model_exactly_what_a_rollout_sent(out, tmp_path, prompt, sandbox, sync):
    folder = SkillSet([REFUNDS, PDF]).save(tmp_path / "skills")
    proven, deployed = replying(*CLUMSY), replying(*CLUMSY)
    task = Task(prompt, "x", setup="true" if sandbox else "")
    evaluate([task], ModelAgent(proven, tools=[add], system_prompt="Be kind."), skills=folder, out=out)
    ask(
        skill_agent(deployed, [add], skills=folder, sandbox=sandbox, system_prompt="Be kind."),
        prompt,
        sync=sync,
    )
    assert len(proven.calls) == len(CLUMSY) + 1
    assert as_sent(deployed) == as_sent(proven)


def test_a_server_receives_the_same_request_from_both(out):
    with ModelServer(lambda request: "ok") as server:
        evaluate([Task("Refund it", "ok")], server.spec(), skills=REFUNDS, out=out)
        ask(skill_agent(server.spec(), skills=REFUNDS), "Refund it")
    proven, deployed = server.requests
    assert proven == deployed
    assert REFUNDS.body in str(deployed)


@pytest.mark.parametrize("arguments", ["[1, 2]", '"one"', "7", "true", "null"])
@pytest.mark.parametrize("way", ["rollout", "sync", "async", "own agent"])
def test_the_model_is_told_of_arguments_that_are_not_an_object(out, arguments, way):
    def script(request):
        results = {m["tool_call_id"]: m["content"] for m in request["messages"] if m["role"] == "tool"}
        calls = [
            {"id": name, "type": "function", "function": {"name": "add", "arguments": text}}
            for name, text in [("bad", arguments), ("good", '{"a": 1, "b": 2}')]
        ]
        told.update(results)
        return results.get("good") or {"tool_calls": calls}

    told, task = {}, Task("Add", "3")
    with ModelServer(script) as server:
        model = ChatOpenAI(model="m", base_url=server.url, api_key="none")
        graph = skill_agent(server.spec(), [add])
        if way in ("sync", "async"):
            assert ask(graph, "Add", sync=way == "sync")["messages"][-1].text == "3"
        else:
            result = evaluate([task], ModelAgent(model, tools=[add]) if way == "rollout" else graph, out=out)
            assert (result.score, result.usage["calls"]) == (1, 2)
    assert len(server.requests) == 2
    assert ("a: Field required" if arguments == "null" else "must be a JSON object") in told["bad"]


def test_the_readmes_recipe_deploys_a_skill_with_the_tools_it_was_proven_with(out, tmp_path):
    folder = SkillSet([PDF]).save(tmp_path / "skills")
    merge = tool_call("exec", command="/tmp/skills/pdf/scripts/merge.sh")
    proven, deployed, plain = (replying(merge) for _ in range(3))
    task = Task("Merge the PDFs", "merged", files={"a.pdf": ""})
    assert evaluate([task], proven, skills=folder, out=out).score == 1
    builder = StateGraph(MessagesState).add_node(
        "worker", skill_agent(deployed, skills=folder, sandbox="local")
    )
    assert (
        ask(builder.add_edge(START, "worker").compile(), task.prompt)["messages"][-1].text.strip() == "merged"
    )
    assert as_sent(deployed) == as_sent(proven)
    ask(skill_agent(plain, skills=folder), task.prompt)
    assert plain.bound_tools == []


@pytest.mark.parametrize("mode", ["prompt", "on_demand", "stages"])
@pytest.mark.parametrize("others", [0, 1, 30])
def test_a_manual_only_skill_is_used_only_when_asked_for(tmp_path, mode, others):
    SkillSet(Skill(f"other-{n}", "Something else.") for n in range(others)).save(tmp_path)
    (tmp_path / "ship").mkdir()
    (tmp_path / "ship/SKILL.md").write_text(
        "---\nname: ship\ndescription: Deploy the production site.\n"
        "disable-model-invocation: true\n---\nPush it."
    )
    model = replying(tool_call("load_skill", name="ship"), tool_call("load_skill", name="production site"))
    graph = skill_agent(model, skills=tmp_path, mode=mode)
    ask(graph, "Why is the production site slow?")
    seen = "".join(map(text_of, model.calls))
    assert "Push it." not in seen and "Deploy the" not in seen
    ask(graph, "/ship the site")
    assert "Push it." in text_of(model.calls[3])


@both_ways
def test_as_a_node_of_a_wider_state(sync):
    class State(MessagesState):
        customer: str

    model = Scripted(script=lambda _: "Done.")
    builder = StateGraph(State).add_sequence(
        [("look_up", lambda _: {"customer": "Ada"}), ("worker", skill_agent(model, skills=[REFUNDS, PDF]))]
    )
    state = ask(builder.add_edge(START, "look_up").compile(), "Refund my order", sync=sync)
    assert (state["customer"], [m.text for m in state["messages"]]) == ("Ada", ["Refund my order", "Done."])
    assert state["messages"][-1].response_metadata["skills"] == {"refunds": REFUNDS.version}
    assert [[m.text for m in call] for call in model.calls] == [[REFUNDS.body, "Refund my order"]]


def test_it_streams_tokens():
    graph = skill_agent(GenericFakeChatModel(messages=iter(["one two"])), skills=REFUNDS)
    chunks = graph.stream({"messages": "Hi"}, stream_mode="messages")
    assert [chunk.text for chunk, _ in chunks] == ["one", " ", "two"]


def test_a_skill_edited_during_an_interrupt_is_used_on_resume(tmp_path):
    model = replying(tool_call("add", a=1, b=2))
    graph = skill_agent(
        model,
        [add],
        skills=SkillSet([REFUNDS]).save(tmp_path),
        middleware=[HumanInTheLoopMiddleware({"add": True})],
        checkpointer=InMemorySaver(),
    )
    assert "__interrupt__" in ask(graph, "Refund it", "t")
    SkillSet([edited := replace(REFUNDS, body="Sixty days.")]).save(tmp_path)
    state = graph.invoke(
        Command(resume={"decisions": [{"type": "approve"}]}), {"configurable": {"thread_id": "t"}}
    )
    versions = [m.response_metadata["skills"]["refunds"] for m in state["messages"] if m.type == "ai"]
    assert (state["messages"][-1].text, versions) == ("3", [REFUNDS.version, edited.version])


def test_each_request_of_a_thread_gets_its_own_skills():
    graph = skill_agent(replying(), skills=[REFUNDS, PDF], checkpointer=InMemorySaver())
    replies = [ask(graph, text, "t")["messages"][-1] for text in ("Hello", "Refund it", "Yes", "Split a PDF")]
    assert [list(r.response_metadata["skills"]) for r in replies] == [[], ["refunds"], ["refunds"], ["pdf"]]


def test_a_looping_model_is_stopped():
    model = Scripted(script=lambda _: tool_call("add", a=1, b=1))
    reply = ask(skill_agent(model, [add], skills=REFUNDS, max_turns=3), "Go")["messages"][-1]
    assert (len(model.calls), reply.response_metadata["finish_reason"]) == (3, "max_turns")
    assert reply.response_metadata["skills"] == {"refunds": REFUNDS.version}


def test_a_mistyped_option_names_the_function_and_all_of_create_agents_are_known():
    with pytest.raises(TypeError, match=r"skill_agent.*Did you mean 'system_prompt'"):
        skill_agent(replying(), system_promt="Hi")
    known = {"model", "tools", "middleware", *CreateAgentOptions.__annotations__}
    assert set(inspect.signature(create_agent).parameters) == known


def test_structured_output():
    class Verdict(BaseModel):
        refund: bool

    graph = skill_agent(replying(tool_call("Verdict", refund=True)), skills=REFUNDS, response_format=Verdict)
    assert ask(graph, "Refund?")["structured_response"] == Verdict(refund=True)


def test_middleware_that_replaces_the_prompt_keeps_the_skills():
    model = replying()
    ask(skill_agent(model, skills=REFUNDS, middleware=[dynamic_prompt(lambda _: "Today.")]), "Hi")
    assert model.calls[0][0].text == f"Today.\n\n{REFUNDS.body}"


@both_ways
def test_on_demand_lists_skills_and_loads_them_and_their_files(sync):
    model = replying(
        tool_call("load_skill", name="pdf"), tool_call("load_skill", name="pdf", file="scripts/merge.sh")
    )
    messages = ask(skill_agent(model, skills=[REFUNDS, PDF], mode="on_demand"), "Hello", sync=sync)[
        "messages"
    ]
    first, second, _ = map(text_of, model.calls)
    assert REFUNDS.description in first and PDF.description in first and "Run" not in first
    assert (
        "references/flags.md" in second and "--linearize" not in second and "echo merged" in messages[-1].text
    )
    assert [m.response_metadata["skills"] for m in messages[1::2]] == [{}, *[{"pdf": PDF.version}] * 2]


def test_on_demand_among_many_skills_lists_few_and_can_search():
    others = [Skill(f"other-{n}", "Something else.") for n in range(30)]
    model = replying(tool_call("load_skill", name="refund an order"))
    state = ask(skill_agent(model, skills=[REFUNDS, PDF, *others], mode="on_demand"), "Split this PDF")
    assert model.calls[0][0].text.splitlines()[1:] == [f"- pdf: {PDF.description}"]
    assert f"- refunds: {REFUNDS.description}" in state["messages"][-1].text


def test_a_loaded_skill_is_shown_as_it_is_now(tmp_path):
    model = replying(tool_call("load_skill", name="refunds"), AIMessage("Done."))
    graph = skill_agent(
        model, skills=SkillSet([REFUNDS]).save(tmp_path), mode="on_demand", checkpointer=InMemorySaver()
    )
    ask(graph, "Refund it", "t")
    SkillSet([replace(REFUNDS, body="Sixty days.")]).save(tmp_path)
    ask(graph, "And this one", "t")
    assert "Sixty days." in text_of(model.calls[2]) and REFUNDS.body not in text_of(model.calls[2])


def test_middleware_keeps_the_blocks_of_a_system_prompt():
    cached = {"type": "text", "text": "Be kind.", "cache_control": {"type": "ephemeral"}}
    model = replying()
    ask(
        create_agent(model, system_prompt=SystemMessage([cached]), middleware=[SkillMiddleware(REFUNDS)]),
        "Hi",
    )
    assert model.calls[0][0].content == [cached, {"type": "text", "text": f"\n\n{REFUNDS.body}"}]


@both_ways
def test_middleware_in_a_deep_agent(sync):
    from deepagents import create_deep_agent

    model = replying(tool_call("add", a=2, b=2))
    graph = create_deep_agent(model, [add], middleware=[SkillMiddleware([REFUNDS, PDF])])
    reply = ask(graph, "Refund my order", sync=sync)["messages"][-1]
    assert (reply.text, list(reply.response_metadata["skills"])) == ("4", ["refunds"])
    assert all(REFUNDS.body in call[0].text for call in model.calls)


@both_ways
def test_the_selection_node_on_messages(sync):
    class State(MessagesState):
        skills: str
        skill_versions: dict

    graph = (
        StateGraph(State).add_node(select_skills([REFUNDS, PDF])).add_edge(START, "select_skills").compile()
    )
    state = ask(graph, "Refund my order", sync=sync)
    assert (state["skills"], state["skill_versions"]) == (REFUNDS.body, {"refunds": REFUNDS.version})


def test_the_selection_node_on_a_question():
    class State(BaseModel):
        question: str
        skills: str = ""

    def graph(**options):
        builder = StateGraph(State).add_node("skills", select_skills([REFUNDS, PDF], **options))
        return builder.add_edge(START, "skills").compile()

    assert graph(request_key="question").invoke({"question": "Refund it"})["skills"] == REFUNDS.body
    with pytest.raises(InputError, match="request_key"):
        graph().invoke({"question": "Refund it"})


def test_nothing_is_embedded_twice(tmp_path):
    embedded = []

    class Counting(DeterministicFakeEmbedding):
        def _get_seed(self, text):
            embedded.append(text)
            return super()._get_seed(text)

    folder = SkillSet([REFUNDS, PDF]).save(tmp_path)
    graph = skill_agent(
        replying(tool_call("add", a=1, b=1)), [add], skills=folder, embeddings=Counting(size=8)
    )
    ask(graph, "Hello")
    SkillSet([Skill("new", "Brand new.")]).save(tmp_path)
    ask(graph, "Hello")
    assert len(embedded) == len(set(embedded)) and {"Hello", "Brand new."} <= set(embedded)


async def test_concurrent_requests_do_not_mix():
    graph = skill_agent(
        Scripted(script=lambda messages: messages[0].text), skills=[REFUNDS, replace(PDF, files={})]
    )
    states = await asyncio.gather(*(graph.ainvoke({"messages": text}) for text in ["Refund", "PDF"] * 10))
    assert [state["messages"][-1].text[:3] for state in states] == ["Ref", "Run"] * 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skills": "no/such/folder"}, "there is no skill at no/such/folder"),
        ({"skills": ["a", "b"]}, "must be one folder"),
        ({"mode": "lazy"}, "unknown mode"),
        ({"sandbox": "chroot"}, "unknown sandbox"),
        ({"max_turns": 0}, "at least 1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        skill_agent(replying(), **options)
