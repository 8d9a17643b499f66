import random

import pytest

from openclaw_skill.errors import InputError
from openclaw_skill.tasks import Task, TaskSet, split_tasks


def sentence(rng, words=30):
    return " ".join(f"w{rng.randrange(5000)}" for _ in range(words))


def places(tasks):
    return {task.id: name for name in ("train", "val", "test") for task in getattr(tasks, name)}


@pytest.mark.parametrize("seed", range(10))
def test_twins_stay_together_and_order_does_not_matter(seed):
    rng = random.Random(seed)
    texts = [sentence(rng) for _ in range(40)]
    tasks = [Task(text, id=f"a{n}") for n, text in enumerate(texts)]
    tasks += [Task(text.upper() + " please?", id=f"b{n}") for n, text in enumerate(texts[:15])]
    where = places(split_tasks(tasks, seed))
    assert len(where) == len(tasks)
    assert all(where[f"a{n}"] == where[f"b{n}"] for n in range(15))
    assert where == places(split_tasks(rng.sample(tasks, len(tasks)), seed))
    assert where != places(split_tasks(tasks, seed + 1))


def test_twins_stay_together_in_a_script_without_spaces():
    rng = random.Random(0)
    texts = ["".join(chr(rng.randrange(0x4E00, 0x9000)) for _ in range(30)) for _ in range(40)]
    tasks = [Task(text, id=f"a{n}") for n, text in enumerate(texts)]
    tasks += [Task(f"请{text}吗", id=f"b{n}") for n, text in enumerate(texts[:15])]
    where = places(split_tasks(tasks))
    assert all(where[f"a{n}"] == where[f"b{n}"] for n in range(15))


def test_a_shared_template_does_not_make_tasks_twins_and_each_family_is_spread():
    template = sentence(random.Random(0), 200)
    tasks = [Task(f"{template} {n} plus {n + 1}", family=f"f{n % 2}") for n in range(100)]
    split = split_tasks(tasks)
    assert [len(part) for part in (split.train, split.val, split.test)] == [40, 20, 40]
    assert sum(task.family == "f0" for task in split.val) == 10


def test_copies_of_test_tasks_never_reach_learning():
    tasks = TaskSet([Task("a"), Task("c", id="copy")], [Task("b")], [Task("c")]).for_learning()
    assert [task.prompt for task in tasks.train] == ["a"]
    with pytest.raises(InputError, match="val split holds only copies"):
        TaskSet([Task("a")], [Task("c")], [Task("c")]).for_learning()


def test_an_empty_split_is_named():
    with pytest.raises(InputError, match="val split is empty"):
        TaskSet([Task("a")], [], [Task("c")]).for_learning()
    with pytest.raises(InputError, match="needs more tasks"):
        TaskSet(unsplit=[Task("a"), Task("b")]).for_learning()


def test_tasks_that_cannot_run_take_no_place_in_a_split():
    tasks = [Task(str(n), unrunnable="a file is missing" * (n % 2)) for n in range(10)]
    assert sorted(task.prompt for task in TaskSet(unsplit=tasks).for_learning()) == list("02468")
