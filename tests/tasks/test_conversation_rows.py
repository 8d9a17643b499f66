"""The columns for conversations and side effects, and how they enter a task's identity."""

import csv
import json
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict

from openclaw_skill import InputError, Task, evaluate, load_tasks
from openclaw_skill.rollouts.keys import Keys
from openclaw_skill.tasks import SimulatedUser, ToolCalls, split_tasks
from openclaw_skill.tasks.marks import task_mark
from tests.support.models import Scripted, tool_call
from tests.support.talking import write_rows

CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": '{"order": 7}'}}
HISTORY = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "sent", "tool_call_id": "c"},
    {"role": "assistant", "content": "It was sent."},
]
ROW = {
    "question": "Refund it.",
    "history": HISTORY,
    "followups": ["Now."],
    "user": {"goal": "Get a refund.", "facts": {"zip": "01234"}, "max_turns": 3},
    "tool_calls": ["look", {"name": "refund", "args": {"order": 7, "sum": 1.5}}],
    "in_order": True,
    "never": ["delete", "close"],
    "interrupts": [False, {"sum": 2}],
}


def table(path, *rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(
            {k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()} for row in rows
        )
    return path


def one(tmp_path, row, **options):
    (task,) = load_tasks(write_rows(tmp_path / "tasks.jsonl", row), **options)
    return task


@pytest.mark.parametrize(("write", "name"), [(write_rows, "t.jsonl"), (table, "t.csv")])
def test_a_row_is_the_task_that_python_would_make(write, name, tmp_path, caplog):
    (task,) = load_tasks(write(tmp_path / name, ROW))
    expected = Task(
        "Refund it.",
        id="1",
        history=HISTORY,
        followups=["Now."],
        user=SimulatedUser("Get a refund.", {"zip": "01234"}, 3),
        verifier=ToolCalls(ROW["tool_calls"], never=["delete", "close"], in_order=True),
        interrupts=[False, {"sum": 2}],
    )
    keys = Keys(None, None)
    assert keys.of(task) == keys.of(expected) and not caplog.text
    assert task.history[1].tool_calls[0]["args"] == {"order": 7}


def test_a_table_may_hold_plain_words(tmp_path):
    row = {"user": "Get a refund.", "tool_calls": "look, refund", "never": "close", "interrupts": "FALSE"}
    (task,) = load_tasks(table(tmp_path / "t.csv", row))
    assert task.verifier.identity == ToolCalls(["look", "refund"], never="close").identity
    assert (task.user.opens, task.prompt, task.interrupts) == (True, "Get a refund.", [False])


def test_a_history_that_ends_with_a_request_needs_no_question(tmp_path):
    task = one(tmp_path, {"history": [*HISTORY, {"role": "user", "content": "When?"}], "answer": "Monday"})
    assert (task.prompt, len(task.history)) == ("When?", 4)


@pytest.mark.parametrize("name", ["alice", "Alice O'Hara", "u_17", "a@b.org", "42"])
def test_columns_of_these_names_that_hold_other_things_keep_their_meaning(name, tmp_path, caplog):
    row = {"question": "Q", "answer": "A", "user": name, "history": "Founded in 1900.", "environment": "prod"}
    task = one(tmp_path, row)
    assert (task.prompt, task.conversation) == ("Founded in 1900.\n\nQuestion: Q", {})
    assert "not shown user, environment" in caplog.text


@pytest.mark.parametrize("goal", ["cancel order", "Refund me", "我想退货", "You are Ann."])
def test_a_short_goal_is_a_goal(goal, tmp_path):
    assert one(tmp_path, {"user": goal, "never": "x"}).user.goal == goal


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"tool_calls": '[{"name": "a"'}, "tool_calls cell is not valid JSON"),
        ({"tool_calls": [{"tool": "a"}]}, "each of tool_calls"),
        ({"never": [3]}, "each of never"),
        ({"tool_calls": "a", "in_order": "maybe"}, "true or false"),
        ({"user": {"gaol": "x"}}, "its user must be"),
        ({"user": {"goal": "x", "max_turns": 0}}, "max_turns"),
        ({"history": json.dumps(HISTORY)[:-9]}, "not a JSON list of messages"),
        ({"history": [{"role": "user", "text": "Hi"}]}, "not a JSON list of messages"),
        ({"history": HISTORY[:2]}, "needs one result"),
        ({"history": [{"role": "narrator", "content": "x"}]}, "list of messages"),
        ({"final_state": {"a": 1}}, "--environment"),
        ({"environment": {"a": 1}, "never": "pay"}, "--environment"),
    ],
)
def test_a_bad_cell_is_refused_with_its_line(cells, message, tmp_path):
    with pytest.raises(InputError, match=f"line 1.*{message}"):
        one(tmp_path, {"question": "Q", "answer": "A", **cells})


def test_an_answer_and_the_calls_must_both_be_right(tmp_path):
    rows = [{"question": "Q", "answer": answer, "never": never} for answer in "AB" for never in ("x", "pay")]
    model = Scripted(script=lambda messages: "A" if messages[-1].type == "tool" else tool_call("pay"))
    result = evaluate(write_rows(tmp_path / "t.jsonl", *rows), model, out=tmp_path / "run")
    assert [task.score for task in result.tasks] == [1, 0, 0, 0]


@contextmanager
def till(coins=()):
    coins.append("seen")
    yield SimpleNamespace(tools=[], state={"coins": coins})


def test_each_rollout_opens_the_environment_anew_with_its_rows_settings(tmp_path):
    row = {"question": "Q", "environment": {"coins": [1]}, "final_state": {"coins": [1, "seen"]}}
    task = one(tmp_path, row, environment=till)
    assert evaluate([task], agent=lambda prompt: "", runs=3, out=tmp_path / "run").score == 1
    with pytest.raises(InputError, match=r"line 1: its environment does not fit till.*notes"):
        one(tmp_path, row | {"environment": {"notes": 1}}, environment=till)
    with pytest.raises(InputError, match="give each Task its own"):
        load_tasks([task], environment=till)


def test_each_new_field_changes_the_key_and_the_mark():
    plain = Task("Refund it.", "ok", id="1")
    changes = [
        {},
        {"history": HISTORY},
        {"history": HISTORY[:1]},
        {"user": "Get a refund."},
        {"user": SimulatedUser("Get a refund.", "Order 7")},
        {"interrupts": "approve"},
        {"interrupts": False},
    ]
    tasks = [replace(plain, **change) for change in changes]
    assert len(set(map(Keys(None, None).of, tasks))) == len(set(map(task_mark, tasks))) == len(changes)
    assert task_mark(plain) == "0547d5f541b9"  # published skills hold such marks


def test_tasks_that_differ_only_in_their_conversation_are_split_apart():
    def sizes(tasks):
        splits = split_tasks([Task("Unrelated.", "no"), *tasks])
        return min(map(len, (splits.train, splits.val, splits.test)))

    assert sizes(Task("Yes.", "ok", history=[("user", f"Cancel order {n}?")]) for n in range(60)) > 5
    assert sizes(Task("Hello.", "ok", user=SimulatedUser("Get help.", f"Order {n}")) for n in range(60)) > 5


@pytest.mark.parametrize("save", [messages_to_dict, dumpd])
def test_a_history_is_read_as_langchain_saves_it(tmp_path, save):
    row = ROW | {"history": save(convert_to_messages(HISTORY))}
    for task in (one(tmp_path, row), *load_tasks(table(tmp_path / "tasks.csv", row))):
        assert (task.prompt, task.history) == (ROW["question"], one(tmp_path, ROW).history)


def test_a_history_may_be_pairs_of_a_role_and_a_text(tmp_path):
    task = one(tmp_path, ROW | {"history": [["user", "Hi"], ["assistant", "Hello"]]})
    assert [(m.type, m.text) for m in task.history] == [("human", "Hi"), ("ai", "Hello")]
