"""The real programs, from the install that AGENT_CLIS names (see .ci/install/agent-clis.sh)."""

import asyncio
import json
import os
import re
from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI

from openclaw_skill.agents.outside import outside_agent
from openclaw_skill.agents.outside.installed import InstalledSkills
from openclaw_skill.agents.outside.programs import PROGRAMS
from openclaw_skill.errors import FatalError, InputError, SandboxError
from openclaw_skill.graphs.evaluation import evaluate
from openclaw_skill.review.export import export_skills
from openclaw_skill.rollouts import Request, Run, RunStore
from openclaw_skill.sandboxes.local import LocalProvider
from openclaw_skill.skills import Skill
from openclaw_skill.tasks import Command, Task, Turn
from tests.support.exports import finished_run
from tests.support.models import IMPATIENT, Scripted, text_of, tool_call
from tests.support.providers.catalogue import OFFERS, isolate
from tests.support.providers.server import StrictServer
from tests.support.server import ModelServer, Raw, request_text

SKILL = Skill("greeting", "How to greet.", "Always greet with 'ahoy'.", {"word.txt": b"ahoy"})
TASK = Task("--Write the greeting, $USER's `way`: 你好", id="greet", verifier=Command("grep ahoy out.txt"))
KEY = "dummy-key-for-the-host-only"


@pytest.fixture
def installed(monkeypatch):
    if "AGENT_CLIS" not in os.environ:
        pytest.skip("the agent programs are not installed: AGENT_CLIS is not set")

    def agent(name, model):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", os.environ["AGENT_CLIS"])
            return outside_agent(name, model)

    return agent


async def roll_out(out, *requests):
    async with Run(out, patience=IMPATIENT, concurrency=1) as run:
        return [(rollout, run.store.messages(rollout.key)) for rollout in await run.rollouts(requests)]


@pytest.mark.parametrize("name", PROGRAMS)
async def test_a_rollout_has_the_skill_in_its_request_and_the_calls_in_its_trace(
    name, installed, tmp_path, out
):
    program, project = PROGRAMS[name], tmp_path / "project"
    export_skills(finished_run(tmp_path / "learned", [Skill("exported-one", "For tests.")]), project, name)
    files = {str(file.relative_to(project)): file.read_bytes() for file in project.rglob("SKILL.md")}
    commands = [
        "cp /tmp/skills/greeting/word.txt out.txt; cat /proc/[0-9]*/environ | grep -ac host-only",
        "ls",
    ]

    def script(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        if done == len(commands):
            return "Greeted."
        function = {
            "name": program.shell_tool,
            "arguments": json.dumps({program.shell_argument: commands[done]}),
        }
        return {"tool_calls": [{"id": "same.id", "type": "function", "function": function}]}

    with ModelServer(script) as server:
        model = ChatOpenAI(model="m", base_url=server.url, api_key=KEY, use_responses_api=False)
        request = Request(replace(TASK, files=files), installed(name, model), [SKILL])
        ((rollout, messages),) = await roll_out(out, request)

    assert (rollout.score, rollout.answer, rollout.stop) == (1, "Greeted.", "done")
    first = request_text(server.requests[0])
    assert all(text in first for text in (SKILL.body, TASK.prompt, "exported-one"))
    assert [message.type for message in messages] == ["human", "ai", "tool", "ai", "tool", "ai"]
    assert [m.tool_calls[0]["args"] for m in messages[1:5:2]] == [
        {program.shell_argument: c} for c in commands
    ]
    assert SKILL.body not in text_of(messages)
    assert set(server.keys) == {f"Bearer {KEY}"}
    assert "0" in messages[2].text.splitlines()  # no process in the sandbox has the key
    assert messages[4].text.rpartition("Output:")[2].split() == ["out.txt"]  # the program left nothing else
    assert [row[2] for row in rollout.usage] == [3]


OTHERS = [
    Skill("parting", "How to part.", "Always part with 'adieu'."),
    Skill("left-out", "Nothing.", metadata={"disable-model-invocation": "true"}),
]


def opens_the_skill(name, listing):
    """The call that a model would make, from what the program has told it."""
    if name == "claude-code":
        return tool_call("Skill", skill="greeting")
    if name == "openclaw":
        return tool_call("read", path=re.search(r"<location>(.*/greeting/SKILL.md)<", listing)[1])
    root = re.search(r"`r0` = `(.*)`", listing)[1]
    return tool_call("exec_command", cmd=f"cat {root}/greeting/SKILL.md")


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_chooses_among_installed_skills(name, installed, out):
    program = PROGRAMS[name]
    command = f"ls -A; cp ~/{program.skills_folder}/greeting/word.txt out.txt"

    def script(messages):
        steps = [tool_call(program.shell_tool, **{program.shell_argument: command}), "Greeted.", "Again."]
        done = sum(message.type == "ai" for message in messages)
        return steps[done - 1] if done else opens_the_skill(name, text_of(messages))

    model, task = Scripted(script=script), replace(TASK, followups=[Turn("Once more.")])
    assert evaluate([task], agent=installed(name, model), skills=[SKILL, *OTHERS], out=out).score == 1
    first, *later = map(text_of, model.calls)
    assert "greeting" in first and "parting" in first and "left-out" not in first
    assert "ahoy" not in first
    assert [(text.count(SKILL.body), "adieu" in text) for text in later] == [(1, False)] * 3
    with RunStore(out) as store:
        (rollout,) = store.rollouts()
        assert rollout.skills == [SKILL.version]
        assert "skills" not in store.messages(rollout.key)[4].text  # the workspace was empty


def test_a_skill_that_the_program_never_opens_is_unused_unless_forced(installed, tmp_path):
    used = {}
    for name in ("codex", "codex:forced"):
        model = Scripted(script=lambda messages: "ahoy" if SKILL.body in text_of(messages) else "hello")
        result = evaluate(
            [Task("Greet.", "ahoy")], agent=installed(name, model), skills=SKILL, out=tmp_path / name
        )
        with RunStore(result.out) as store:
            used[name] = [(rollout.score, rollout.skills) for rollout in store.rollouts()]
    assert used == {"codex": [(0, [])], "codex:forced": [(1, [SKILL.version])]}


@pytest.mark.parametrize(
    ("text", "is_loaded"),
    [
        (f'     1\t---\n     2\tname: "greeting"\n     4\t---\n     5\t{SKILL.body}', True),
        (f"---\r\nname: greeting  # Ada's\r\n---\r\n{SKILL.body}\r\n", True),
        ("---\nname: greeting\ndescription: How to greet.\n---", False),
        ("cat: greeting/SKILL.md: No such file", False),
        (f"---\nname: greeting-2\n---\n{SKILL.body}", False),
    ],
)
def test_a_skill_is_used_only_once_its_body_reaches_the_model(text, is_loaded):
    skills = InstalledSkills([SKILL, *OTHERS])
    skills.notice([ToolMessage(text, tool_call_id="1")])
    assert skills.loaded == ((SKILL,) if is_loaded else ())


async def test_later_prompts_continue_the_conversation_unless_fresh(installed, out):
    model = Scripted(script=lambda _: "Noted.")
    task = replace(TASK, prompt="Apples.", followups=[Turn("Pears."), Turn("Plums.", fresh=True)])
    ((_, messages),) = await roll_out(out, Request(task, installed("codex", model), [SKILL]))
    assert [m.text for m in messages] == ["Apples.", "Noted.", "Pears.", "Noted.", "Plums.", "Noted."]
    assert ["Apples." in text_of(call) for call in model.calls] == [True, True, False]
    assert all(SKILL.body in text_of(call) for call in model.calls)


async def test_running_out_of_turns_or_time_or_words_is_the_agents_failure(installed, out):
    def script(messages):
        text = text_of(messages)
        if "Say nothing." in text:
            return AIMessage("")
        return tool_call("Bash", command="tail -f /dev/null" if "Hang now." in text else "true")

    agent = installed("claude-code", Scripted(script=script))
    tasks = [replace(TASK, max_turns=2), replace(TASK, prompt="Hang now.", timeout=1)]
    tasks.append(replace(TASK, prompt="Say nothing."))
    results = await roll_out(out, *(Request(task, agent) for task in tasks))
    assert [(r.score, r.stop) for r, _ in results] == [(0, "turns"), (0, "time"), (0, "done")]
    assert [[m.type for m in messages].count("tool") for _, messages in results] == [2, 1, 0]


@pytest.mark.parametrize("status", [500, 503])
async def test_a_failing_server_leaves_the_rollout_unscored(installed, out, status):
    with ModelServer(lambda _: Raw(status)) as server:
        ((rollout, _),) = await roll_out(out, Request(TASK, installed("codex", server.spec())))
    assert rollout.score is None
    assert str(status) in rollout.error


async def test_bad_credentials_stop_the_run(installed, out):
    with ModelServer(lambda _: Raw(401)) as server, pytest.raises(FatalError, match="credentials"):
        await roll_out(out, Request(TASK, installed("codex", server.spec())))
    assert len(server.requests) == 1


async def test_a_program_that_its_model_breaks_has_failed(installed, out):
    model = Scripted(script=lambda _: tool_call("exec_command", cmd="kill -KILL $PPID"))
    ((rollout, _),) = await roll_out(out, Request(TASK, installed("codex", model)))
    assert (rollout.score, rollout.stop) == (0, "crashed")
    assert "the program ended" in rollout.cause


@pytest.mark.parametrize(
    ("reply", "stop"),
    [
        ({"content": "Well, the", "finish_reason": "length"}, "cut_off"),
        (Raw(400, '{"error": {"message": "maximum context length exceeded"}}'), "overflow"),
    ],
)
async def test_a_cut_off_reply_and_an_overflow_are_named(installed, out, reply, stop):
    with ModelServer(lambda _: reply) as server:
        ((rollout, _),) = await roll_out(out, Request(TASK, installed("codex", server.spec())))
    assert (rollout.score, rollout.stop) == (0, stop)


@pytest.mark.parametrize("body", ["echo 'Node is too old' >&2; exit 3", "echo 'Node is too old'"])
def test_the_probe_stops_a_run_before_any_model_call(tmp_path, out, monkeypatch, body):
    (tmp_path / "codex").write_text(f"#!/bin/sh\n{body}\n")
    (tmp_path / "codex").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    model = Scripted(script=lambda _: "OK")
    with pytest.raises(FatalError, match=r"Node is too old.*npm install -g @openai/codex"):
        evaluate([TASK], model, agent="codex", out=out)
    assert not model.calls


def test_the_probe_runs_in_each_tasks_image_and_a_bad_one_spares_the_others(installed, out, monkeypatch):
    opened, real = [], LocalProvider.open

    def open_locally(self, start=None, *, image=None, mounts=None):
        opened.append(image)
        if image == "missing":
            raise SandboxError("no such image")
        broken = {inside: "/usr/bin/false" for inside in mounts or () if inside.endswith("/node")}
        return real(self, start, mounts={**(mounts or {}), **(broken if image == "bad" else {})})

    monkeypatch.setattr(LocalProvider, "open", open_locally)
    monkeypatch.setattr(LocalProvider, "check", lambda _: asyncio.sleep(0))
    tasks = [Task("Say OK", "OK", id=image, image=image) for image in ("bad", "missing", "good")]
    tasks.append(Task("Never", image="unused", unrunnable="it needs a GPU"))
    agent = installed("codex", Scripted(script=lambda _: "OK"))
    results = asyncio.run(roll_out(out, *(Request(task, agent) for task in tasks)))
    bad, missing, good, _ = (rollout for rollout, _ in results)
    assert (bad.score, missing.error, good.score) == (None, "no such image", 1)
    assert "does not work in the image bad" in bad.error
    assert opened == ["bad", *["missing"] * 3, "good", "good"]


def test_an_unknown_name_and_a_missing_model_are_refused():
    with pytest.raises(InputError, match="openclaw, codex, claude-code"):
        outside_agent("cursor", "openai:x")
    with pytest.raises(InputError, match="needs a model"):
        outside_agent("codex", None)


@pytest.mark.parametrize("name", PROGRAMS)
async def test_claude_behind_the_relay_keeps_its_thinking_and_its_cache(name, installed, out, monkeypatch):
    program = PROGRAMS[name]

    def script(messages):
        if sum(message.type == "tool" for message in messages) == 3:
            return "Greeted."
        return tool_call(program.shell_tool, **{program.shell_argument: "echo ahoy > out.txt"})

    with StrictServer(script) as server:
        isolate(monkeypatch, server)
        agent = installed(name, OFFERS["anthropic"].model(server))
        ((rollout, _),) = await roll_out(out, Request(TASK, agent, [SKILL]))
    turns = [exchange for exchange in server.exchanges if exchange.body.get("tools")]
    cached = [turn.usage["read"] + turn.usage["write"] for turn in turns]
    assert (rollout.score, server.refusals) == (1, [])
    assert [turn.usage["read"] for turn in turns[1:]] == cached[:-1]
    assert min(cached) > 0
    assert str(turns[-1].body["messages"]).count("'signature'") == 3
