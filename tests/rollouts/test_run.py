import asyncio
import shutil
import sqlite3
from dataclasses import replace
from functools import partial

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

import openclaw_skill
from openclaw_skill import evaluate
from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import BudgetExhausted, InputError
from openclaw_skill.rollouts import Observer, Request, Run, RunStore
from openclaw_skill.skills import Skill
from openclaw_skill.tasks import Command, Task, token_f1
from tests.support.models import Scripted, text_of, tool_call
from tests.support.usage import work_done

TASKS = [Task(f"Say {n}", str(n)) for n in range(40)]


def echo(name="echo"):
    return Scripted(model=name, script=lambda messages: messages[-1].text.removeprefix("Say "))


def shell():
    def act(messages):
        last = messages[-1]
        return last.text if last.type == "tool" else tool_call("exec", command=last.text.split("\n")[-1])

    return Scripted(script=act)


def test_reuse_pays_nothing_and_says_so_even_after_the_folder_moved(out, tmp_path):
    first = evaluate(TASKS, echo(), out=out)
    model = echo()
    again = evaluate(TASKS, model, out=shutil.move(out, tmp_path / "moved"), reuse=True)
    assert (model.calls, again.tasks, again.score) == ([], first.tasks, 1)
    assert work_done(again.usage) == work_done(first.usage)
    assert (again.usage["reused"], again.usage["reused_calls"]) == (40, 40)
    assert "40 rollouts and 40 calls were replayed" in str(again) and "replayed" not in str(first)


def test_a_changed_command_never_gets_the_old_answer(out):
    task, evaluate = Task("Say one two", "one"), partial(openclaw_skill.evaluate, reuse=True)
    assert evaluate([task], echo(), out=out).score == 0
    model = echo()
    assert evaluate([replace(task, answers="one two")], model, out=out).score == 1
    assert evaluate([replace(task, verifier=token_f1)], model, out=out).score == pytest.approx(2 / 3)
    assert not model.calls, "scoring again needs no new reply"
    evaluate([task], model, skills=Skill("a", "b", "first"), out=out)
    evaluate([task], model, skills=Skill("a", "b", "second"), out=out)
    evaluate([task], model, runs=2, out=out)
    assert len(model.calls) == 3
    assert evaluate([task], Scripted(model="other", script=lambda _: "one"), out=out).score == 1


async def test_a_rollout_continues_from_the_files_and_transcript_of_another(out):
    model = shell()
    agent, skill = ModelAgent(model), Skill("s", "d", "SKILL TEXT", {"scripts/go.sh": b"cat a"})
    async with Run(out) as run:
        first = await run.rollout(Request(Task("echo 7 >> a", "x", files={"a": ""}), agent, keep=True))
        second = await run.rollout(
            Request(Task("bash /tmp/skills/s/scripts/go.sh", "7"), agent, [skill], after=first.key)
        )
        assert second.score == 1
        assert "SKILL TEXT" not in text_of(run.store.conversation(second.key))
    assert [message.type for message in model.calls[-1]] == [
        "human",
        "ai",
        "tool",
        "ai",
        "human",
        "ai",
        "tool",
    ]
    assert model.calls[-1][4].text.startswith("SKILL TEXT")


def test_running_out_of_turns_or_time_is_a_real_failure(out):
    looping = Scripted(script=lambda messages: tool_call("exec", command=messages[0].text))
    check = Command("test -f done")
    tasks = [Task("true", verifier=check, max_turns=2), Task("sleep 30", verifier=check, timeout=1)]
    assert [task.score for task in evaluate(tasks, looping, out=out).tasks] == [0, 0]
    with RunStore(out) as store:
        assert sorted(rollout.stop for rollout in store.rollouts()) == ["time", "turns"]


def test_a_models_bad_tool_calls_go_back_to_it(out):
    broken = AIMessage("", invalid_tool_calls=[{"name": "exec", "args": "{", "id": "1", "error": None}])
    replies = [tool_call("nothing"), tool_call("read"), broken, "ok"]
    model = Scripted(script=lambda _: replies.pop(0))
    assert evaluate([Task("Go", "ok", files={"a": ""})], model, out=out).score == 1
    assert [message.status for message in model.calls[-1] if message.type == "tool"] == ["error"] * 3


async def test_held_rollouts_are_kept_back_and_a_batch_fits_whole_or_not_at_all(out):
    model = echo()
    requests = [Request(task, ModelAgent(model)) for task in TASKS]
    async with Run(out, max_rollouts=10) as run:
        run.budget.held = 4
        await run.rollouts([*requests[:5], *requests[:5]])
        with pytest.raises(BudgetExhausted, match="rollouts"):
            await run.rollouts(requests[:7])
        assert len(model.calls) == run.budget.rollouts == 5
        run.budget.held = 0
        await run.rollouts(requests[:10])


async def test_concurrent_calls_do_not_overspend_tokens(out):
    async with Run(out, max_tokens=300) as run:
        with pytest.raises(BudgetExhausted, match="tokens"):
            await run.rollouts(Request(task, ModelAgent(echo())) for task in TASKS)
    assert 0 < run.budget.usage.tokens <= 300


async def test_the_time_limit_ends_a_call_in_flight(out):
    slow = ModelAgent(Scripted(script=lambda _: asyncio.sleep(600)))
    async with Run(out, max_seconds=0.3) as run:
        with pytest.raises(BudgetExhausted, match="time"):
            await run.rollout(Request(TASKS[0], slow))
        assert list(run.store.rollouts()) == []


def test_a_failing_observer_changes_nothing(out):
    class Broken(Observer):
        def finished(self, rollout):
            raise OSError("502")

    assert evaluate(TASKS[:2], echo(), observers=[Broken()], out=out).score == 1


def test_a_folder_from_a_later_release_is_refused(out):
    evaluate(TASKS[:1], echo(), out=out)
    sqlite3.connect(out / "run.sqlite").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(InputError, match="format 99: upgrade"):
        evaluate(TASKS[:1], echo(), out=out)


def test_network_tools_exist_only_when_the_network_is_on(out):
    @tool
    def lookup(query: str) -> str:
        """Search."""
        return f"found {query}"

    def act(messages):
        return messages[-1].text if messages[-1].type == "tool" else tool_call("web_search", query="owls")

    tasks, model = [Task("Search", "found owls", files={"a": ""})], Scripted(script=act)
    assert evaluate(tasks, model, out=out).score == 0
    assert not any(offered["function"]["name"].startswith("web_") for offered in model.bound_tools)
    assert evaluate(tasks, model, network=True, web_search=lookup, out=out).score == 1
    with pytest.raises(InputError, match="network=True"):
        evaluate(tasks, model, web_search=lookup, out=out)


async def test_a_share_is_charged_with_the_whole_and_is_restored_with_its_limit(out):
    requests = [Request(task, ModelAgent(echo())) for task in TASKS]
    async with Run(out, max_rollouts=10) as run:
        part = run.budget.share("family", 6).share("skill", 4)
        await run.rollouts(requests[:3], part)
        with pytest.raises(BudgetExhausted, match="rollouts"):
            await run.rollouts(requests[:5], part)
        assert [share.rollouts_left for share in part.lineage()] == [1, 3, 7]
    async with Run(out, max_rollouts=10) as run:
        run.restore_spending()
        assert [share.rollouts_left for share in run.budget.share("family").share("skill").lineage()] == [
            1,
            3,
            7,
        ]


@pytest.mark.parametrize("name", ["evaluate", "optimize", "search", "learn"])
async def test_a_mistyped_option_names_the_function_that_was_called(name):
    assert getattr(openclaw_skill, name).__name__ == name
    with pytest.raises(TypeError, match=rf"^{name}\(\) .* 'max_rollout'. Did you mean 'max_rollouts'"):
        getattr(openclaw_skill, name)(TASKS, echo(), max_rollout=3)
    with pytest.raises(TypeError, match=rf"^a{name}\(\) .* 'max_rollout'"):
        await getattr(openclaw_skill, f"a{name}")(TASKS, echo(), max_rollout=3)
