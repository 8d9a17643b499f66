import random

import pytest

from openclaw_skill.rollouts.statistics import compare, gain_interval


def verdict(before, after):
    return compare(dict(enumerate(before)), dict(enumerate(after))).verdict


def test_verdicts():
    assert verdict([0] * 10, [1] * 10) == "improved"
    assert verdict([1] * 10, [0] * 10) == "worse"
    assert verdict([0] * 3, [1] * 3) == verdict([1] * 50, [1] * 50) == verdict([0], [1]) == "unproven"
    assert verdict([0.5] * 30, [0.52] * 30) == "improved"


def test_only_tasks_scored_on_both_sides_count():
    comparison = compare({"a": 0, "b": 1}, {"a": 1, "c": 0})
    assert (comparison.baseline, comparison.score, comparison.tasks) == (0, 1, 1)
    assert compare({"a": 0}, {"b": 1}) is None


@pytest.mark.parametrize("tasks", [5, 20, 80])
@pytest.mark.parametrize(("old", "new"), [(0.6, 0.6), (0.1, 0.1), (0.3, 0.6), (0.02, 0.5)])
def test_the_interval_covers_the_true_gain(tasks, old, new):
    rng = random.Random(tasks)
    intervals = [
        gain_interval([(rng.random() < new) - (rng.random() < old) for _ in range(tasks)])
        for _ in range(1000)
    ]
    assert sum(low <= new - old <= high for low, high in intervals) >= 930
    assert sum(low > new - old for low, _ in intervals) <= 40
