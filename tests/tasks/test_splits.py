import functools
import itertools
import random
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import pytest

from openclaw_skill.errors import InputError
from openclaw_skill.tasks import Command, Task, TaskSet, Turn, split_tasks
from openclaw_skill.tasks.splits import task_mark


def sentence(rng, words=30):
    return " ".join(f"w{rng.randrange(5000)}" for _ in range(words))


def places(tasks):
    return {task.id: name for name in ("train", "val", "test") for task in getattr(tasks, name)}


@pytest.mark.parametrize("seed", range(10))
def test_twins_stay_together_and_the_order_of_other_tasks_does_not_matter(seed):
    rng = random.Random(seed)
    texts = [sentence(rng) for _ in range(40)]
    tasks = [Task(text, id=f"a{n}") for n, text in enumerate(texts)]
    tasks += [Task(text.upper() + " please?", id=f"b{n}") for n, text in enumerate(texts[:15])]
    where = places(split_tasks(tasks, seed))
    assert len(where) == len(tasks)
    assert all(where[f"a{n}"] == where[f"b{n}"] for n in range(15))
    assert where == places(split_tasks(rng.sample(tasks[:40], 40) + tasks[40:], seed))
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
    assert [len(part) for part in (split.train, split.val, split.test)] == pytest.approx([40, 20, 40], abs=12)
    assert all(
        {task.family for task in part} == {"f0", "f1"} for part in (split.train, split.val, split.test)
    )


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


def numbered(tasks):
    return [replace(task, id=str(number)) for number, task in enumerate(tasks)]


def unrelated(rng, count):
    return [Task(sentence(rng), str(rng.random())) for _ in range(count)]


def is_spread(tasks, where):
    """No split is far from its share, as it would be if the tasks had been taken for copies."""
    found = [where[task.id] for task in tasks]
    shares = [found.count(name) / len(found) for name in ("train", "val", "test")]
    return shares == pytest.approx([0.4, 0.2, 0.4], abs=0.15)


@pytest.mark.parametrize("seed", range(20))
def test_a_task_keeps_its_split_wherever_unrelated_rows_are_added(seed):
    rng = random.Random(seed)
    tasks = unrelated(rng, 40)
    before = places(split_tasks(tasks, seed))
    for task in unrelated(rng, 30):
        tasks.insert(rng.choice([0, len(tasks), rng.randrange(len(tasks))]), task)
    after = places(split_tasks(numbered(tasks), seed))
    assert all(after[str(n)] == before[task.id] for n, task in enumerate(tasks) if task.id in before)


@pytest.mark.parametrize("seed", range(40))
def test_appending_rows_never_moves_a_task_into_test(seed):
    rng = random.Random(seed)
    templates = [sentence(rng, 60) for _ in range(2)]
    answer = rng.choice([lambda: (), lambda: "same", lambda: str(rng.randrange(3))])
    tasks = [Task(sentence(rng), answer()) for _ in range(12)]
    learned_from = set()
    for _ in range(50):
        where = places(split_tasks(numbered(tasks), seed))
        assert len(where) == len(tasks)
        assert all(where[task_id] != "test" for task_id in learned_from)
        learned_from |= {task_id for task_id, split in where.items() if split != "test"}
        source = rng.choice(tasks)
        rows = [
            [Task(sentence(rng), answer(), family=rng.choice("abc"))],
            [replace(source, prompt=f"{source.prompt} {sentence(rng, 1)}")],
            [Task(f"{rng.choice(templates)} {sentence(rng, rng.choice([1, 8]))}", answer())] * 2,
            [Task(f"{source.prompt} {sentence(rng, 20)}", source.answers)],
            [replace(source, prompt=" ".join(source.prompt.split()[:-10]) or "x")],  # may bridge two
        ]
        tasks += rng.choice(rows)


def test_a_row_that_bridges_two_groups_brings_them_to_the_less_held_out_split():
    words = sentence(random.Random(0), 60).split()
    others = unrelated(random.Random(1), 30)
    short, bridge, long = (Task(" ".join(words[:count]), "a") for count in (30, 45, 60))
    apart = 0
    for seed in range(20):
        before = places(split_tasks([*others, short, long], seed))
        after = places(split_tasks([*others, short, long, bridge], seed))
        lower = min(before[short.id], before[long.id], key=["train", "val", "test"].index)
        assert {after[task.id] for task in (short, bridge, long)} == {lower}
        apart += before[short.id] != before[long.id]
    assert apart


@pytest.mark.parametrize("answered", [True, False])
@pytest.mark.parametrize("shuffled", [True, False])
@pytest.mark.parametrize("count", [2, 51, 200])
def test_near_copies_stay_together_at_any_count(count, shuffled, answered):
    rng = random.Random(count)
    texts = [sentence(rng) for _ in range(20)]
    tasks = [
        Task(f"{text} variant {copy}", text[:9] if answered else (), id=f"{n}-{copy}")
        for n, text in enumerate(texts)
        for copy in range(count)
    ]
    where = places(split_tasks(rng.sample(tasks, len(tasks)) if shuffled else tasks))
    assert all(len({where[f"{n}-{copy}"] for copy in range(count)}) == 1 for n in range(20))
    assert set(where.values()) == {"train", "val", "test"}


def test_copies_stay_together_when_they_are_most_of_the_set_and_each_changes_another_word():
    rng = random.Random(0)
    words = sentence(rng).split()
    edits = [rng.randrange(30) for _ in range(300)]
    copies = [Task(" ".join([*words[:at], f"x{n}", *words[at + 1 :]]), "a") for n, at in enumerate(edits)]
    where = places(split_tasks([*copies, *unrelated(rng, 20)]))
    assert len({where[task.id] for task in copies}) == 1


@pytest.mark.parametrize(
    "row",
    [
        lambda rng, text, n: Task(f"Say word {text[:4]}{n}", f"{n}"),
        lambda rng, text, n: Task(f"{text} What is {n} plus 1?", f"{n + 1}"),
        lambda rng, text, n: Task(f"{text} Review: {sentence(rng, 8)}", "good" if n < 50 else "bad"),
        lambda rng, text, n: Task(f"{text} Is w{n} a fruit?", rng.choice(["yes", "no"])),
        lambda rng, text, n: Task(f"{text} Write {n}.", verifier=Command(f"grep {n} out")),
        lambda rng, text, n: Task(text, "done", followups=[Turn(f"The number of my last order is {n}")]),
        lambda rng, text, n: Task(text, "done", files={"a.txt": sentence(rng, 4)}),
        lambda rng, text, n: Task(text, "done", setup=f"seq {n} > a.txt"),
        lambda rng, text, n: Task(text, "cat", pictures=[f"data:image/png;base64,{n}"]),
        lambda rng, text, n: Task(text, environment=Game(n)),
    ],
)
def test_tasks_that_share_a_template_are_separate(row):
    rng = random.Random(0)
    templates = [sentence(rng, 150) for _ in range(4)]
    tasks = numbered(row(rng, text, n) for text in templates for n in range(100))
    where = places(split_tasks(tasks))
    assert all(is_spread(tasks[start : start + 100], where) for start in range(0, 400, 100))


def test_a_template_whose_slots_take_few_values_does_not_chain_its_tasks_together():
    rng = random.Random(0)
    instruction = sentence(rng, 120)
    slots = itertools.product(range(12), range(12), range(4))
    tasks = [Task(f"{instruction} Is v{a} above v{b} in v{c}?", rng.choice("yn")) for a, b, c in slots]
    assert is_spread(tasks, places(split_tasks(tasks)))


def test_near_copies_under_a_long_instruction_stay_together():
    rng = random.Random(0)
    instruction = sentence(rng, 200)
    tasks = [Task(f"{instruction} {sentence(rng, 10)}", f"{n % 3}") for n in range(100)]
    copies = [Task(f"{task.prompt} Thanks!", task.answers) for task in tasks]
    where = places(split_tasks(tasks + copies))
    assert all(where[task.id] == where[copy.id] for task, copy in zip(tasks, copies, strict=True))
    assert is_spread(tasks, where)


def test_conversations_with_one_opening_line_are_in_every_split():
    refunds = [Task("I want a refund.", "ok", followups=[Turn(f"It is order {n}.")]) for n in range(20)]
    queries = [Task(f"Count the rows of table t{n}.", f"{n}") for n in range(20)]
    split = TaskSet(unsplit=numbered(refunds + queries)).for_learning()
    for part in (split.train, split.val, split.test):
        assert {bool(task.followups) for task in part} == {True, False}


@pytest.mark.parametrize("count", [3, 4, 6, 10, 20])
def test_a_small_set_has_no_empty_split(count):
    tasks = unrelated(random.Random(count), count)
    assert all(
        set(places(split_tasks(tasks, seed)).values()) == {"train", "val", "test"} for seed in range(200)
    )


def test_each_family_is_in_every_split_unless_nearly_all_of_it_drew_test():
    tasks = [replace(task, family=f"f{n % 100}") for n, task in enumerate(unrelated(random.Random(0), 1000))]
    split = split_tasks(tasks)
    held_out = Counter(task.family for task in split.test)
    others = {family for family, count in held_out.items() if count < 9}
    assert len(held_out) == 100 and len(others) >= 98
    assert all({task.family for task in part} >= others for part in (split.train, split.val))


@dataclass
class Game:
    level: int

    def __call__(self):
        return play(self.level)


@asynccontextmanager
async def play(level):
    yield level


def test_a_mark_never_changes():
    """Published skills hold these."""
    whole = Task("Sort", files={"a": "1", "b": b"\xff"}, setup="ls", followups=[Turn("More")], pictures=["p"])
    marks = [task_mark(task) for task in (Task("What is 2 + 2?"), whole, Task("Play", environment=Game(1)))]
    assert marks == ["62d87652a21f", "31ebcae2e427", "729390f4cde5dda24924e85f"]


def test_a_mark_ignores_the_id_check_case_and_white_space_and_nothing_else():
    task = Task("What is 2 + 2?", "4", files={"a": "x\n", "b": "y"})
    same = Task(" WHAT is\n2 + 2? ", id="z", verifier=Command("true"), files={"b": b"y", "a": "x\r\n"})
    assert task_mark(task) == task_mark(same)
    changes = [{"prompt": "What is 2 - 2?"}, {"files": {}}, {"setup": "ls"}, {"followups": [Turn("Sure?")]}]
    assert len({task_mark(replace(task, **change)) for change in [{}, *changes]}) == 5


@pytest.mark.parametrize("make", [Game, lambda n: functools.partial(play, n), lambda n: lambda: play(n)])
def test_seeing_one_game_does_not_make_the_others_seen(make):
    tasks = [Task("Play.", id=str(n), environment=make(n)) for n in range(5)]
    seen = {task_mark(Task("Play.", environment=make(2)))}
    assert [task.id for task in TaskSet(unsplit=tasks).for_evaluation(seen)] == list("0134")


def test_a_task_with_a_text_of_its_own_is_still_seen_after_its_environment_changed():
    tasks = TaskSet(unsplit=[Task("Find the key.", environment=Game(2)), Task("Eat.", environment=Game(2))])
    seen = {task_mark(Task("Find the key.", environment=Game(1)))}
    assert [task.prompt for task in tasks.for_evaluation(seen)] == ["Eat."]


def test_seen_tasks_and_their_near_copies_are_never_held_out(caplog):
    tasks = unrelated(random.Random(0), 60)
    copies = [Task(f"{task.prompt} please", task.answers) for task in tasks]
    first = TaskSet(unsplit=tasks).for_learning(0)
    seen = {task_mark(task) for task in (*first.train, *first.val)}
    held_out = {task.answers for task in first.test}
    grown = TaskSet(unsplit=copies + tasks)
    assert {task.answers for task in grown.for_evaluation(seen)} == held_out
    again = grown.for_learning(1, seen)
    assert len(again) == 120 and {task.answers for task in again.test} < held_out

    given = TaskSet(first.train, first.val, copies)
    assert {task.answers for task in given.for_learning(seen=seen).test} == held_out
    assert f"{len(seen)} of 60 tasks shaped the skill" in caplog.text


def test_nothing_left_to_hold_out_is_an_error():
    tasks = unrelated(random.Random(0), 12)
    seen = set(map(task_mark, tasks))
    for task_set in (TaskSet(unsplit=tasks), TaskSet(tasks[:4], tasks[4:8], tasks[8:])):
        for use in (task_set.for_evaluation, task_set.for_learning):
            with pytest.raises(InputError, match="no task is held out"):
                use(seen=seen)


def test_a_set_with_only_train_and_test_takes_its_val_split_from_train():
    tasks = unrelated(random.Random(0), 60)
    split = TaskSet(tasks[:50], [], tasks[50:]).for_learning()
    assert split.test == tasks[50:] and 5 <= len(split.val) <= 15
    assert sorted(task.id for task in (*split.train, *split.val)) == sorted(task.id for task in tasks[:50])
