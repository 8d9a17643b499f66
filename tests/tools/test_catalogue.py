import asyncio
import random

import pytest
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from openclaw_skill.errors import InputError, SandboxError
from openclaw_skill.sandboxes import LocalProvider
from openclaw_skill.tools import ALL_TOOLS, NETWORK_TOOLS, sandbox_tools, tool_schemas


def signature(schema):
    parameters = schema["function"]["parameters"]
    return " ".join(
        name + "*" * (name in parameters.get("required", ())) for name in parameters["properties"]
    )


def test_names_and_arguments_are_openclaws():
    assert {schema["function"]["name"]: signature(schema) for schema in tool_schemas(ALL_TOOLS)} == {
        "read": "path* offset limit",
        "write": "path* content*",
        "edit": "path* edits*",
        "exec": "command* workdir env timeoutSeconds background yieldMs",
        "apply_patch": "input*",
        "process": "action* sessionId data keys text eof offset limit timeout",
        "ls": "path limit after",
        "memory_search": "query* maxResults minScore",
        "memory_get": "path* from lines",
        "cron": "action* jobId job patch text mode",
        "message": "action* channel target targets message media replyTo threadId dryRun",
        "web_fetch": "url* extractMode maxChars",
        "web_search": "query* count",
    }
    assert signature(*tool_schemas(["exec"])) == "command* workdir env timeoutSeconds"


def test_bound_tools_have_the_same_schemas_and_no_network_tools(sandbox):
    offline = [name for name in ALL_TOOLS if name not in NETWORK_TOOLS]
    assert [convert_to_openai_tool(tool) for tool in sandbox_tools(sandbox, ALL_TOOLS)] == tool_schemas(
        offline
    )
    assert [tool.name for tool in sandbox_tools(sandbox, NETWORK_TOOLS, network=True)] == ["web_fetch"]
    with pytest.raises(InputError, match="unknown tool 'bash': the tools are read, "):
        sandbox_tools(sandbox, ["bash"])


async def test_in_a_graph_sync_and_async_mistakes_are_messages_and_a_dead_sandbox_raises():
    calls = [
        {"id": "1", "name": "exec", "args": {"command": "exit 3"}},
        {"id": "2", "name": "read", "args": {}},
    ]
    state = {"messages": [AIMessage("", tool_calls=calls)]}
    async with LocalProvider().open() as sandbox:
        builder = StateGraph(MessagesState).add_node("tools", ToolNode(sandbox_tools(sandbox)))
        graph = builder.add_edge(START, "tools").compile()
        for result in (await graph.ainvoke(state), graph.invoke(state)):
            assert [(each.status, each.content, each.artifact) for each in result["messages"][1:]] == [
                ("success", "(exit code 3)", {"exitCode": 3}),
                ("error", "Error: Invalid arguments. path: Field required", None),
            ]
    with pytest.raises(SandboxError):
        await graph.ainvoke(state)


async def test_parallel_edits_of_one_file_all_land(agent, sandbox):
    await sandbox.write("f", b"a b c d e f")
    await asyncio.gather(*(agent.use("edit", path="f", oldText=c, newText=c.upper()) for c in "abcdef"))
    assert await sandbox.read("f") == b"A B C D E F"


async def test_no_arguments_make_a_tool_raise(agent):
    chance = random.Random(0)
    texts = ["", " ", "a", ".", "..", "/", "-x", "\0", "\ud800", "é\n", "p1", "'", "x" * 5000, "y" * 200_000]
    values = [
        *texts,
        None,
        0,
        -1,
        2,
        10**400,
        1e-9,
        float("nan"),
        float("inf"),
        True,
        [],
        ["a"],
        {},
        {"a=": "b"},
    ]
    for name, tool in agent.tools.items():
        for _ in range(50):
            arguments = {"self": 1, "config": 1}
            for key, schema in tool.args.items():
                if key in tool.args_schema.get("required", ()):
                    arguments[key] = chance.choice(schema.get("enum") or texts)
                elif chance.random() < 0.3:
                    arguments[key] = chance.choice(values)
            message = await agent.message(name, **arguments)
            assert 0 < len(message.content.encode()) < 110_000
