"""`tasks --from-traces`, with the real SDK and a real graph against a server on loopback."""

import json
import re
import uuid

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from openclaw_skill import InputError, evaluate, load_tasks, tasks
from tests.support.langsmith_server import server  # noqa: F401
from tests.support.models import Scripted, text_of, tool_call
from tests.support.written_logs import rows_in

REAL_CALLS = []


@tool
def order_status(order: str) -> str:
    """Look up an order."""
    REAL_CALLS.append(order)
    return json.dumps({"carrier": "Hermes", "days": int(order[1:]) % 7, "email": "bo@shop.example"})


@tool
def refund(order: str) -> str:
    """Pay back an order."""
    REAL_CALLS.append("refund")
    return "Paid."


def support(messages):
    if messages[-1].type == "human":
        if order := re.search(r"A\d+", messages[-1].text):
            return tool_call("order_status", order=order[0])
        return "We are open all week."
    return f"It comes by Hermes in {json.loads(messages[-1].text)['days']} days."


def agent(script=support):
    return create_agent(Scripted(script=script), [order_status, refund])


def trace(server, *said, key="stars", **feedback):  # noqa: F811
    """One thread, whose last turn gets the feedback."""
    messages = []
    with server.tracing() as client:
        for text in said:
            run = uuid.uuid4()
            messages = agent().invoke({"messages": [*messages, ("user", text)]}, {"run_id": run})["messages"]
        if feedback:
            client.create_feedback(run, key, **feedback)


def test_traces_become_tasks_that_call_no_real_tool(server, tmp_path, out):  # noqa: F811
    file = tmp_path / "tasks.jsonl"
    trace(server, "Hello", "Where is order A12?", score=5)
    trace(server, "When are you open?", score=1, correction={"output": "Mondays only"})
    trace(server, "Track A10 for me", score=1, comment="Always apologise for the wait")
    trace(server, "Cancel everything", score=2)
    written = {
        "reason": "r",
        "fair": True,
        "good_reply": "Sorry, 3 days.",
        "kind": "regex",
        "check": "(?i)sorry",
    }
    model = Scripted(script=lambda _: json.dumps(written))
    REAL_CALLS.clear()
    result = tasks(from_traces="app", scale=(1, 5), model=model, out=file, run=out)

    rows = {row["question"]: row for row in rows_in(file)}
    assert result.passed_over == {"rated badly, with no word on why": 1, "asked once, and went smoothly": 1}
    assert {question: row["model_written"] for question, row in rows.items()} == {
        "Where is order A12?": False,
        "When are you open?": False,
        "Track A10 for me": True,
    }
    liked = rows["Where is order A12?"]
    assert liked["tool_calls"] == [{"name": "order_status", "args": {"order": "A12"}}]
    assert [message["content"] for message in liked["history"]] == ["Hello", "We are open all week."]
    assert rows["When are you open?"]["answer"] == "Mondays only"
    assert "bo@shop.example" not in file.read_text() + text_of(model.calls[0])

    every = list(load_tasks(file))
    scores = {one.id: one.score for one in evaluate(every, agent=agent(), out=tmp_path / "same").tasks}
    assert {question: scores[row["id"]] for question, row in rows.items()} == {
        "Where is order A12?": 1,
        "When are you open?": 0,
        "Track A10 for me": 0,
    }
    rash = agent(
        lambda messages: tool_call("refund", order="A12") if messages[-1].type == "human" else "Paid."
    )
    assert evaluate(every, agent=rash, out=tmp_path / "rash").score == 0
    assert REAL_CALLS == []
    assert tasks(from_traces="app", scale=(1, 5), out=file, run=out).added == 0


def test_unclear_feedback_is_refused(server, tmp_path, out):  # noqa: F811
    trace(server, "Hello", score=4)
    trace(server, "Hi", key="toxicity", score=0)
    for arguments, message in [
        ({}, "ratings, from: stars, toxicity"),
        ({"feedback": "stars"}, "scale"),
        ({"from_traces": "other"}, "no project 'other'"),
    ]:
        with pytest.raises(InputError, match=message):
            tasks(**{"from_traces": "app"} | arguments, out=tmp_path / "tasks.jsonl", run=out)
