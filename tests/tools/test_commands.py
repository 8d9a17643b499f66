import asyncio
import random

from openclaw_skill.sandboxes import LocalProvider
from openclaw_skill.tools import ALL_TOOLS, sandbox_tools
from tests.support.waiting import eventually


async def test_exec_is_plain_and_in_order(agent):
    message = await agent.message("exec", command="echo 1; echo 2 >&2; echo 3; exit 4", pty=True)
    assert (message.status, message.content) == ("success", "1\n2\n3\n(exit code 4)")
    assert message.artifact == {"exitCode": 4}
    assert await agent.use("exec", command="mkdir d", workdir=None) == "(no output)"
    assert await agent.use("exec", command="echo $PWD $N", workdir="d", env={"N": 1}) == "/workspace/d 1"
    assert "2>&1" not in await agent.use("exec", command="echo (")


async def test_exec_is_bounded(agent):
    assert await agent.use("exec", command="sleep 600", timeout=0.2) == "(timed out after 0.2 s)"
    output = await agent.use("exec", command="seq 100000")
    assert output.startswith("1\n2\n") and output.endswith("\n100000") and len(output) < 16_100


async def test_background_is_ignored_without_the_process_tool(sandbox, caller):
    assert await caller(sandbox_tools(sandbox)).use("exec", command="echo done", background=True) == "done"


async def test_a_session_takes_input_and_polls_show_only_new_output(agent):
    assert await agent.use("exec", command="cat; exit 5", background=True) == "Running as session p1"
    await agent.use("process", action="submit", sessionId="p1", data="one")

    async def echoed():
        return (
            await agent.use("process", action="poll", sessionId="p1") == "one\n(session p1 is still running)"
        )

    await eventually(echoed)
    await agent.use("process", action="send-keys", sessionId="p1", keys=["two", "Enter"])
    await agent.use("process", action="write", sessionId="p1", data="three", eof=True)
    assert (
        await agent.use("process", action="poll", sessionId="p1", timeout=60_000)
        == "two\nthree\n(exit code 5)"
    )
    assert await agent.use("process", action="log", sessionId="p1", offset=2) == "two\nthree"
    assert "no more input" in await agent.refused("process", action="paste", sessionId="p1", text="late")


async def test_sessions_can_be_listed_stopped_and_removed(agent, sandbox):
    assert await agent.use("exec", command="echo quick", yieldMs=60_000) == "quick\n(exit code 0)"
    assert await agent.use("exec", command="sleep 600", yieldMs=50) == "(session p2 is still running)"
    await agent.use("exec", command="touch begun; exec sleep 601", background=True)
    assert (
        await agent.use("exec", command="sleep 602", yieldMs=60_000, timeoutSeconds=0.2) == "(exit code 124)"
    )
    assert "still running" in await agent.refused("process", action="clear", sessionId="p2")
    await agent.use("process", action="kill", sessionId="p2")
    await sandbox.exec("until [ -e begun ]; do sleep 0.05; done; rm begun")
    await agent.use("process", action="send-keys", sessionId="p3", keys=["C-c"])
    assert await agent.use("process", action="poll", sessionId="p3", timeout=60_000) == "(exit code 130)"
    await agent.use("process", action="remove", sessionId="p1")
    assert (await agent.use("process", action="list")).splitlines() == [
        "p2 (exit code 137): sleep 600",
        "p3 (exit code 130): touch begun; exec sleep 601",
        "p4 (exit code 124): sleep 602",
    ]
    assert "no session p1" in await agent.refused("process", action="poll", sessionId="p1")
    assert "must name a session" in await agent.refused("process", action="log", sessionId="../..")
    assert (await sandbox.snapshot()).files() == {}


async def test_steering_a_command_as_it_ends_is_no_error(caller):
    async def steer(seed):
        async with LocalProvider().open() as sandbox:
            agent, chance = caller(sandbox_tools(sandbox, ALL_TOOLS)), random.Random(seed)
            for command, step, codes in [
                ("cat", {"action": "write", "data": "", "eof": True}, {5}),
                ("sleep {}", {"action": "send-keys", "keys": ["C-d"]}, {5}),
                ("sleep {}", {"action": "send-keys", "keys": ["C-c"]}, {5, 130}),
                ("sleep {}", {"action": "kill"}, {5, 137}),
            ] * 4:
                script = f"{command.format(chance.randrange(20) / 1000)}; exit 5"
                session = (await agent.message("exec", command=script, background=True)).artifact
                await agent.use("process", **session, **step)
                ended = await agent.message("process", **session, action="poll", timeout=60_000)
                assert ended.artifact["exitCode"] in codes

    await asyncio.gather(*map(steer, range(6)))


async def test_the_shortest_timeout_still_stops_a_background_command(agent):
    for _ in range(10):
        said = await agent.use("exec", command="sleep 600", yieldMs=60_000, timeoutSeconds=0.0001)
        assert said == "(exit code 124)"


async def test_a_command_that_ends_before_reading_its_input_is_said_to_take_no_more(agent):
    await agent.use("exec", command="head -c 1", background=True)
    said = await agent.refused("process", action="write", sessionId="p1", data="x" * 100_000)
    assert "no more input" in said
