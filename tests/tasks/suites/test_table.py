import json
from statistics import fmean

import pytest

from openclaw_skill.graphs.evaluation import TaskResult
from openclaw_skill.tasks.suites import suite_table


def result(name, family, *runs):
    scored = [score for score in runs if score is not None]
    error = "broken" if None in runs else None
    return TaskResult(name, family, fmean(scored) if scored else None, {}, error, list(runs))


def test_overall_weighs_tasks_not_categories_and_keeps_the_papers_order():
    research, workflow = "Research and Information Retrieval", "Workflow and Agent Orchestration"
    table = suite_table([result("a", research, 1), result("b", workflow, 0), result("c", workflow, 0.5)])
    assert [(c.short, c.tasks, c.score) for c in table.categories] == [("WAO", 2, 0.25), ("RIR", 1, 1)]
    assert table.overall == 0.5


def test_best_is_the_best_whole_run_not_each_tasks_best():
    table = suite_table([result("a", "x", 1, 0), result("b", "x", 0, 0.5)])
    assert (table.runs, table.best, table.average) == ([0.5, 0.25], 0.5, 0.375)
    assert ("Best of 2 runs", "", "", "50.0%") in table.rows()


def test_a_run_gains_nothing_by_losing_a_hard_task():
    table = suite_table([result("easy", "x", 1, 1), result("hard", "x", 0, None)])
    assert table.runs[0] == table.runs[1]


def test_unscored_tasks_are_named_apart_and_count_as_zero_only_upstream():
    table = suite_table([result("a", "x", 1, 1), result("b", "y", None, None)])
    assert (table.overall, table.upstream.score, table.unscored) == (1, 0.5, {"b": "broken"})
    assert ("y", "1", "0", "-") in table.rows()
    assert "unscored: b: broken" in str(table)
    assert json.loads(json.dumps(table.to_json()))["upstream"]["best"] == 0.5


def test_a_pass_is_a_full_score():
    upstream = suite_table([result("a", "x", 1, 0.99, 1)]).upstream
    assert upstream.pass_at_k == pytest.approx([2 / 3, 1, 1])
    assert upstream.pass_all_k == pytest.approx([2 / 3, 1 / 3, 0])
