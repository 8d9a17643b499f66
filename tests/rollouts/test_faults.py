"""Nothing lost, no wrong score, and a message that names the cause."""

import json
import math
import random
import threading
from collections import Counter

import httpx2
import pytest
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from openclaw_skill import evaluate
from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import FatalError
from openclaw_skill.models import Patience
from openclaw_skill.rollouts import Run, RunStore
from openclaw_skill.tasks import Rubric, Task
from tests.support.models import IMPATIENT, Scripted, tool_call
from tests.support.server import ModelServer, Raw, request_text

TASKS = [Task(f"Say {n}", str(n if n % 3 else -1), id=str(n)) for n in range(30)]
FAULTS = {
    "500": (Raw(500), "500"),
    "503": (Raw(503, headers={"Retry-After": "0.01"}), "503"),
    "not JSON": (Raw(200, '{"choices": [{"mess'), "failed 8 times"),
    "no choices": (Raw(200, '{"choices": []}'), "failed 8 times"),
}


def echo(request):
    return request_text(request).removeprefix("Say ")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_persistent_fault_leaves_the_task_unscored_and_the_next_run_retries_it(out, fault):
    reply, cause = FAULTS[fault]
    with ModelServer(lambda request: reply if echo(request) == "2" else echo(request)) as server:
        result = evaluate(TASKS[1:3], server.spec(), out=out, patience=IMPATIENT)
        assert (result.score, result.scored, result.errors, result.tasks[1].score) == (1, 1, 1, None)
        assert cause in result.tasks[1].error

        server.script, server.requests = echo, []
        assert evaluate(TASKS[1:3], server.spec(), out=out).scored == 2
        assert list(map(echo, server.requests)) == ["2"]


def test_a_hang_is_an_error_not_the_agents_timeout(out):
    released = threading.Event()
    with ModelServer(lambda _: released.wait(30) and "late") as server:
        patience = Patience(timeout=1, first_delay=0.001)
        with pytest.raises(FatalError, match=r"no task could be scored.*no reply in 1 s"):
            evaluate([Task("Say 1", "1", timeout=2.5)], server.spec(), out=out, patience=patience)
        released.set()


def test_with_a_fifth_of_calls_failing_the_result_equals_the_clean_runs(tmp_path):
    tries = Counter()

    def flaky(request):
        tries[echo(request)] += 1
        rng = random.Random(f"{echo(request)} {tries[echo(request)]}")
        return (
            rng.choice([Raw(429), *(fault for fault, _ in FAULTS.values())])
            if rng.random() < 0.2
            else echo(request)
        )

    with ModelServer(echo) as server:
        clean = evaluate(TASKS, server.spec(), out=tmp_path / "clean")
        server.script = flaky
        faulty = evaluate(TASKS, server.spec(), out=tmp_path / "faulty", patience=IMPATIENT)
    assert tries.total() > len(TASKS)
    assert (faulty.tasks, faulty.usage["by_model"]) == (clean.tasks, clean.usage["by_model"])


@pytest.mark.parametrize("status", [401, 500])
def test_no_key_reaches_an_error_or_the_run_folder(out, status):
    key = "sk-a-very-private-key"
    with ModelServer(lambda _: Raw(status, json.dumps({"error": {"message": f"bad key {key}"}}))) as server:
        model = ChatOpenAI(model="m", base_url=server.url, api_key=key, max_retries=0)
        with pytest.raises(FatalError, match=str(status)) as caught:
            evaluate(TASKS[:1], model, out=out, patience=IMPATIENT)
    assert key not in str(caught.value)
    assert all(key.encode() not in path.read_bytes() for path in out.iterdir())


@pytest.mark.parametrize(
    ("verifier", "cause"),
    [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: math.nan, "nan"), (lambda _: 7, "returned 7")],
)
def test_a_broken_verifier_is_no_score_and_costs_no_second_reply(out, verifier, cause):
    model = Scripted(script=lambda _: "1")
    result = evaluate([TASKS[1], Task("Go", verifier=verifier)], model, out=out, patience=IMPATIENT)
    assert (result.score, result.tasks[1].score, len(model.calls)) == (1, None, 2)
    assert cause in result.tasks[1].error


def test_an_unreadable_judge_is_no_score(out):
    tasks, judge = (
        [TASKS[1], Task("Go", verifier=Rubric("Good"))],
        Scripted(model="j", script=lambda _: "Fine!"),
    )
    result = evaluate(tasks, Scripted(script=lambda _: "1"), judge=judge, out=out, patience=IMPATIENT)
    assert result.tasks[1].score is None
    assert "unreadable" in result.tasks[1].error


def test_a_second_run_on_one_folder_is_refused_but_reading_works(out):
    with Run(out):
        with pytest.raises(FatalError, match="another run is using"):
            Run(out)
        with RunStore(out) as reader:
            assert reader.jobs() == []


@pytest.mark.parametrize("reason", ["abort", "error"])
def test_a_reply_that_the_server_broke_off_is_asked_for_again(out, reason):
    replies = [{"content": "Pa", "finish_reason": reason}, "Paris"]
    with ModelServer(lambda _: replies.pop(0)) as server:
        assert evaluate([Task("Where?", "Paris")], server.spec(), out=out, patience=IMPATIENT).score == 1


def test_a_tools_404_fails_one_task_and_is_no_unknown_model(out):
    @tool
    def fetch() -> str:
        """Fetch the page."""
        return (
            httpx2.Response(404, request=httpx2.Request("GET", "http://127.0.0.1/")).raise_for_status().text
        )

    model = Scripted(script=lambda messages: tool_call("fetch") if messages[-1].text == "Fetch" else "ok")
    tasks = [Task("Fetch", "ok"), Task("Say ok", "ok")]
    failed, passed = evaluate(tasks, ModelAgent(model, tools=[fetch]), out=out, patience=IMPATIENT).tasks
    assert (failed.score, passed.score) == (0, 1)
    assert "404" in failed.cause


def test_a_bare_next_in_a_users_agent_is_an_error_not_a_hang(out):
    def agent(prompt: str):
        return next(word for word in prompt.split() if word == "1")

    result = evaluate(TASKS[1:3], agent=agent, out=out, patience=IMPATIENT)
    assert [task.score for task in result.tasks] == [1, 0]
