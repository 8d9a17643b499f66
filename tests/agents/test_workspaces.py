import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_agent
from langchain_core.messages import HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState

from openclaw_skill import SkillMiddleware, skill_agent
from openclaw_skill.agents import workspaces
from openclaw_skill.sandboxes import LocalProvider
from tests.support.apps import PDF, ask, chain
from tests.support.models import Scripted, tool_call

COUNT = "echo >> visits; wc -l < visits"
SYSTEM = SystemMessage("Be kind.", id="1")


def shell():
    """A model that runs each request as a command."""
    return Scripted(
        script=lambda ms: tool_call("exec", command=ms[-1].text) if ms[-1].type == "human" else ms[-1].text
    )


def said(state):
    return state["messages"][-1].text.strip()


@pytest.mark.parametrize("sync", [True, False], ids=["sync", "async"])
def test_each_conversation_keeps_a_workspace_of_its_own(monkeypatch, sync):
    monkeypatch.setattr(workspaces, "MAX_OPEN", 2)
    graph = skill_agent(shell(), sandbox="local", checkpointer=InMemorySaver())
    for user in "abc":
        ask(graph, f"touch {user}", user, sync=sync)
    assert [said(ask(graph, "ls", user, sync=sync)) for user in "abc"] == list("abc")


@pytest.mark.parametrize(
    "messages",
    [[SystemMessage("Be kind."), ("user", COUNT)], [HumanMessage(COUNT, id="1")], [HumanMessage(COUNT)]],
    ids=["system constant", "id 1", "human constant"],
)
async def test_callers_with_no_thread_share_nothing(messages):
    cached = tool_call("exec", command=COUNT)
    graph = skill_agent(
        Scripted(script=lambda ms: cached if ms[-1].type == "human" else ms[-1].text), sandbox="local"
    )
    first = await graph.ainvoke({"messages": messages})
    assert list(map(said, [first, *await graph.abatch([{"messages": messages}] * 2)])) == ["1"] * 3


def test_of_callers_who_continue_one_history_only_the_first_has_its_files():
    graph = skill_agent(shell(), sandbox="local")

    def go_on(state):
        return graph.invoke({"messages": [*state["messages"], ("user", COUNT)]})

    start = ask(graph, COUNT)
    first, second = go_on(start), go_on(start)
    assert list(map(said, [first, second, go_on(first), go_on(second)])) == ["2", "1", "3", "2"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_deleted_thread_starts_empty(nested):
    saver = InMemorySaver()
    worker = skill_agent(shell(), sandbox="local", checkpointer=None if nested else saver)
    graph = chain(MessagesState, worker, checkpointer=saver) if nested else worker

    def visit():
        return said(
            graph.invoke({"messages": [SYSTEM, ("user", COUNT)]}, {"configurable": {"thread_id": "t"}})
        )

    assert [visit(), visit()] == ["1", "2"]
    saver.delete_thread("t")
    assert [visit(), visit()] == ["1", "2"]


def test_two_agents_with_one_thread_id_share_nothing():
    shared = SkillMiddleware(sandbox="local")
    agents = [create_agent(shell(), middleware=[shared], checkpointer=InMemorySaver()) for _ in range(2)]
    assert [said(ask(agent, COUNT, "t")) for agent in agents * 2] == ["1", "1", "2", "2"]


def test_a_thread_keeps_its_files_when_its_messages_are_trimmed_or_never_stored():
    trim = before_agent(lambda state, _: {"messages": [RemoveMessage(m.id) for m in state["messages"][:-1]]})
    for options in ({"middleware": [trim], "checkpointer": InMemorySaver()}, {}):
        graph = skill_agent(shell(), sandbox="local", **options)
        assert [said(ask(graph, COUNT, thread)) for thread in "aab"] == ["1", "2", "1"]


async def test_a_sandbox_that_the_caller_opened():
    async with LocalProvider().open() as sandbox:
        graph = skill_agent(shell(), skills=PDF, sandbox=sandbox)
        await graph.ainvoke({"messages": "/tmp/skills/pdf/scripts/merge.sh > result"})
        assert await sandbox.read("result") == b"merged\n"


async def test_slow_commands_stall_no_other_caller():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    async with LocalProvider().open() as sandbox, asyncio.timeout(100):
        graph = skill_agent(shell(), sandbox=sandbox)
        commands = [f"touch waits{n}; until [ -e go ]; do sleep 0.1; done; echo freed" for n in range(6)]
        slow = asyncio.gather(*(graph.ainvoke({"messages": command}) for command in commands))
        await sandbox.exec("until [ $(ls | wc -l) = 6 ]; do sleep 0.1; done")
        assert said(await graph.ainvoke({"messages": "ls | wc -l; touch go"})) == "6"
        assert list(map(said, await slow)) == ["freed"] * 6


async def test_a_sandbox_that_is_slow_to_start_stalls_no_other_caller():
    loop, stuck, freed = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    class FirstIsSlow(LocalProvider):
        async def check(self):
            pass

        @asynccontextmanager
        async def open(self, start=None):
            if not stuck.is_set():
                loop.call_soon_threadsafe(stuck.set)
                await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(freed.wait(), loop))
            async with super().open(start) as sandbox:
                yield sandbox

    graph = skill_agent(shell(), sandbox=FirstIsSlow())
    async with asyncio.timeout(100):
        slow = asyncio.create_task(graph.ainvoke({"messages": "echo late"}))
        await stuck.wait()
        assert said(await graph.ainvoke({"messages": "echo early"})) == "early"
        freed.set()
        assert said(await slow) == "late"
