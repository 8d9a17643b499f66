"""Data sets, evaluators and production traces, through the real SDK and a loopback receiver."""

import json
import runpy
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path

import langsmith
import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langsmith import traceable
from langsmith.wrappers import wrap_openai
from openai import OpenAI
from urllib3.util import Retry

from openclaw_skill import Task, evaluate
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.review.langsmith import Evaluator, load_dataset, load_traces, sft_rows
from openclaw_skill.training.examples import load_examples
from tests.support import learnable
from tests.support.langsmith_server import server as server
from tests.support.models import IMPATIENT, Scripted
from tests.support.server import ModelServer, request_text

WEEK = timedelta(days=7)
UPPER = Scripted(script=lambda messages: messages[-1].text.upper())


def add_dataset(server, examples, name="words"):
    client = server.client(auto_batch_tracing=False)
    rows = [{"inputs": inputs, "reference_outputs": outputs, "split": s} for inputs, outputs, s in examples]
    client.create_examples(dataset_id=client.create_dataset(name).id, examples=rows)


def test_a_data_set_loads_page_by_page_with_its_splits(server):
    splits = ["train"] * 120 + [None, "validation", "test", ["train", "test"]]
    add_dataset(server, [({"text": f"q{n}"}, {"label": n}, split) for n, split in enumerate(splits)])
    tasks = load_dataset("words")
    assert len(tasks.train) == 121
    assert [(task.prompt, task.answers) for task in tasks.val] == [("q121", ("121",))]
    assert sorted(task.prompt for task in tasks.test) == ["q122", "q123"]


def test_columns_chat_examples_and_reference_context(server):
    chat = {"messages": [{"role": "user", "content": "Hi"}]}, {"message": {"type": "ai", "content": "Hello"}}
    add_dataset(server, [(*chat, None)], "chat")
    assert [(task.prompt, task.answers) for task in load_dataset("chat").unsplit] == [("Hi", ("Hello",))]

    add_dataset(server, [({"q": "Who?", "user": "7"}, {"answer": "Ada", "context": "It is Ada."}, None)])
    with pytest.raises(InputError, match=r"which of the inputs \(q, user\) is the question"):
        load_dataset("words")
    assert [task.prompt for task in load_dataset("words", columns={"question": "q"})] == ["Who?"]


def test_a_data_sets_choices_and_lists_are_read_as_in_a_file(server, caplog):
    choose = {"question": "Which?", "choices": ["x", "y"], "hint": "Last"}, {"answer": 0}, None
    add_dataset(server, [choose, ({"question": "Sort"}, {"answer": [1, 2]}, None)])
    found = {task.prompt: task.answers for task in load_dataset("words")}
    assert found == {"Which?\n\nA. x\nB. y": ("A", "x"), "Sort": ("[1, 2]",)}
    assert "is not shown hint" in caplog.text


def test_a_missing_data_set_or_an_outage_is_one_line(server):
    with pytest.raises(InputError, match="LangSmith has no data set 'absent'"):
        load_dataset("absent")
    server.fault = 503
    with pytest.raises(FatalError, match=r"^cannot read data set 'words' from LangSmith: [^\n]*$"):
        load_dataset("words", client=server.client(auto_batch_tracing=False, retry_config=Retry(0)))


def test_an_evaluator_scores_a_data_set_whose_examples_the_experiment_uses(server, tmp_path):
    def exact(inputs, outputs, reference_outputs):
        return {"score": outputs["label"] == reference_outputs["label"], "comment": f"for {inputs['text']}"}

    add_dataset(server, [({"text": "a"}, {"label": "A"}, None), ({"text": "b"}, {"label": "b"}, None)])
    with server.tracing():
        result = evaluate(load_dataset("words", verifier=Evaluator(exact)), UPPER, out=tmp_path)
    expected = {example["id"]: float(example["inputs"]["text"] == "a") for example in server.examples}
    assert {task.id: task.score for task in result.tasks} == expected
    rows = [run for run in server.runs.values() if "reference_example_id" in run]
    assert {run["reference_example_id"]: server.scores(run)["exact"] for run in rows} == expected
    assert len(server.datasets) == 1
    assert {item["comment"] for item in server.feedback if item["key"] == "reward"} == {"for a", "for b"}


async def several(run, example):
    right = run.outputs["answer"] == example.outputs["answer"]
    return [{"key": "right", "score": right}, {"key": "brief", "score": len(run.outputs["messages"]) > 9}]


@pytest.mark.parametrize(
    ("evaluator", "score"),
    [
        (several, 0.5),
        (lambda outputs: outputs["answer"] == "A", 1),
        (lambda outputs: "good", None),
        (lambda outputs: [{"key": "high", "score": 2}, {"key": "low", "score": 0}], None),
    ],
)
def test_evaluators_need_no_account(evaluator, score, tmp_path, monkeypatch):
    monkeypatch.setattr(langsmith.Client, "__init__", lambda *_, **__: pytest.fail("a client was made"))
    tasks = [Task("a", "A", verifier=Evaluator(evaluator)), Task("b", "B")]
    assert evaluate(tasks, UPPER, out=tmp_path, patience=IMPATIENT).tasks[0].score == score


@tool
def look_up(city: str) -> str:
    """The weather in a city."""
    return "rain"


def reply(request):
    last = request["messages"][-1]
    if request.get("tools") and last["role"] == "user":
        function = {"name": "look_up", "arguments": '{"city": "Oslo"}'}
        return {"content": None, "tool_calls": [{"id": "call-1", "type": "function", "function": function}]}
    return f"Re: {last['content']}"


def rate(server, client, name, score, comment=None):
    client.flush()
    run = server.named(name)[-1]
    where = {"session_id": server.project("app")["id"]}
    client.create_feedback(run["id"], "thumbs", score=score, comment=comment, **where)
    return run


def test_production_traces_become_evidence_and_sft_rows(server, tmp_path):
    with ModelServer(reply) as models, server.tracing() as client:
        chat = ChatOpenAI(model="m", base_url=models.url, api_key="none", use_responses_api=False)
        agent = create_agent(chat, [look_up], system_prompt="Be brief.")
        openai = wrap_openai(OpenAI(base_url=models.url, api_key="none"))

        @traceable
        def app(question):
            answer = agent.invoke({"messages": [("user", question)]})["messages"][-1].text
            chat.invoke("Write a title")
            return answer

        @traceable
        def plain(question):
            messages = [{"role": "user", "content": question}]
            return openai.chat.completions.create(model="m", messages=messages).choices[0].message.content

        app("Weather?")
        rate(server, client, "app", 1)
        plain("Hello")
        rate(server, client, "plain", 0, "Rude.")
        traceable(name="bare")(lambda question: "42")("Why?")
        rate(server, client, "bare", 0.5)
        app("Nobody rated this")
        evaluate([Task("A test task", "x")], UPPER, out=tmp_path)
        rate(server, client, "rollout", 1)

    with warnings.catch_warnings(action="error", category=DeprecationWarning):
        traces = load_traces("app", "thumbs", since=WEEK)
    assert [([m.text for m in trace.messages], trace.score, trace.feedback) for trace in traces] == [
        (["Weather?", "", "rain", "Re: rain"], 1, ""),
        (["Hello", "Re: Hello"], 0, "Rude."),
        (["Why?", "42"], 0.5, ""),
    ]
    [row] = sft_rows(traces)
    assert [m["role"] for m in row["messages"]] == ["system", "user", "assistant", "tool", "assistant"]
    assert row["messages"][2]["tool_calls"][0]["function"]["name"] == "look_up"
    assert row["tools"] == models.requests[0]["tools"]
    assert len(load_examples([row])) == 1
    assert ("POST", "/runs/query") not in server.requests


def test_the_example_learns_from_a_data_set_and_rated_traces(server, tmp_path, monkeypatch, capsys):
    add_dataset(server, [({"text": f"Say word{n}"}, {"label": f"word{n}"}, None) for n in range(30)])
    example = Path(__file__).parents[2] / "examples/langsmith_learning.py"
    monkeypatch.chdir(tmp_path)
    models = ModelServer(lambda request: learnable.reply(request_text(request)))
    with models, server.tracing() as client:
        for name, score, comment in [("good", 1, None), ("bad", 0, "Far too chatty.")]:
            traceable(name=name)(lambda question: "Sure!")(f"Say {name}")
            rate(server, client, name, score, comment)
        monkeypatch.setattr(
            "sys.argv", ["", "words", "app", "--feedback", "thumbs", "--model", models.spec()]
        )
        runpy.run_path(str(example))
    assert capsys.readouterr().out.startswith("improved")
    assert any("Far too chatty." in request_text(request) for request in models.requests)
    assert json.loads(Path("runs/langsmith/sft.jsonl").read_text())["messages"][0]["content"] == "Say good"
    assert sum(p["reference_dataset_id"] == server.datasets[0]["id"] for p in server.projects) == 2


def test_the_time_range_and_the_scale_are_explicit(server):
    now = datetime.now(UTC)
    with server.tracing() as client:
        for days, stars in [(30, 1), (5, 4), (2, 5)]:
            traceable(name="old")(lambda question: "answer")("question")
            rate(server, client, "old", stars)["start_time"] = str(now - timedelta(days=days))

    def scores(**span):
        return [trace.score for trace in load_traces("app", "thumbs", scale=(1, 5), **span)]

    assert scores(since=WEEK) == [0.75, 1]
    assert scores(since=now - 5 * WEEK, until=now - timedelta(days=3)) == [0, 0.75]
    with pytest.raises(InputError, match="no trace in 'app' has 'thumbs' feedback"):
        scores(since=timedelta(days=1))
    with pytest.raises(InputError, match=r"pass scale=\(worst, best\)"):
        load_traces("app", "thumbs", since=WEEK)


@pytest.mark.parametrize("record", [{"data": ["Ada", 36]}, {"role": "developer", "name": "Ada"}])
def test_a_record_that_shares_a_key_with_messages_stays_data(server, record):
    add_dataset(server, [({"question": "Who?", "context": record}, {"answer": "Ada"}, None)])
    (task,) = load_dataset("words").unsplit
    assert "Ada" in task.prompt
