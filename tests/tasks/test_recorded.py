import json

import pytest

from openclaw_skill import InputError, load_tasks
from openclaw_skill.tasks.recorded import NOT_RECORDED


def task_with(tmp_path, **columns):
    (path := tmp_path / "tasks.jsonl").write_text(json.dumps({"question": "Q", "answer": "A", **columns}))
    return next(iter(load_tasks(path)))


async def test_a_fixture_gives_the_result_that_was_recorded_for_such_arguments(tmp_path):
    calls = [
        {"args": {"id": 12}, "result": "open"},
        {"args": {"id": 12}, "result": {"state": "closed"}},
        {"args": {"query": "refund policy for shoes"}, "result": "30 days"},
    ]
    task = task_with(tmp_path, fixtures=[{"name": "look", "calls": calls}])
    asked = [
        {"id": 13},
        {"id": 12},
        {"id": "12"},
        {"id": 12},
        {"query": "Shoes refund policy"},
        {"query": "hats"},
    ]
    closed = '{"state": "closed"}'
    for _ in range(2):  # each rollout starts afresh
        async with task.environment() as environment:
            results = [await environment.tools[0].ainvoke(args) for args in asked]
        assert results == [NOT_RECORDED, "open", closed, closed, "30 days", NOT_RECORDED]


def test_a_bad_fixture_is_refused_with_its_place(tmp_path):
    with pytest.raises(InputError, match=r"line 1: its fixtures, at 0\.calls\.0\.result"):
        task_with(tmp_path, fixtures=[{"name": "look", "calls": [{"args": {}}]}])


def test_a_source_is_a_label_only_in_rows_that_the_command_wrote(tmp_path, caplog):
    assert task_with(tmp_path, source="codex:1", model_written=False).metadata == {"source": "codex:1"}
    assert not caplog.text
    assert task_with(tmp_path, source="Guten Tag").metadata == {} and "not shown source" in caplog.text
