import pytest

from openclaw_skill import TaskSet
from openclaw_skill.rollouts import RunStore
from openclaw_skill.training import CSRLRecipe, train_csrl
from openclaw_skill.training.csrl import CSRLTrainer
from openclaw_skill.training.curriculum import Curriculum
from tests.training.demonstrations import QUICK, arbitrary, scored
from tests.training.groups import interrupted

CHECKS = {"solved": lambda _: 1, "failed": lambda _: 0, "open": arbitrary}
TASKS = TaskSet([scored(f"{kind} {n}", CHECKS[kind]) for kind in CHECKS for n in (1, 2)])


def sampled(out):
    """The tasks of each step."""
    steps = {}
    with RunStore(out / "rollouts") as store:
        for batch in store.records("batch").values():
            steps.setdefault(batch["step"], set()).update(
                store.rollout(key).task_id for key in batch["rollouts"]
            )
    return list(steps.values())


def test_the_papers_batches_are_each_epoch_in_order():
    recipe = CSRLRecipe.of("paper", {"batch_size": 3, "epochs": 2})
    curriculum, batches = Curriculum(recipe, [4] * 7), []
    while curriculum.has_batch():
        batches.append(curriculum.draw(3))
        for subtask in batches[-1]:
            curriculum.observe(subtask, [1, 1])
    assert batches == [recipe.batch(number, 7) for number in range(6)]


@pytest.mark.parametrize(
    ("groups", "retired"),
    [([[1], [1]], 1), ([[0], [0]], 1), ([[0], [1]], 0), ([[1], [0, 1], [1]], 0), ([[0.5], [0.5]], 0)],
)
def test_only_a_subtask_that_stays_solved_or_unsolved_retires(groups, retired):
    curriculum = Curriculum(CSRLRecipe(), [4])
    for rewards in groups:
        curriculum.observe(0, rewards)
    assert curriculum.retired == retired


def test_flat_groups_are_replaced_and_then_retired_also_across_a_resume(base, out):
    settings = QUICK | {"epochs": 4, "refills": 5, "rollouts_per_skill": 6, "trainer_args": {"save_steps": 1}}
    settings["learning_rate"] = 1e-4
    with interrupted(CSRLTrainer, 3):
        train_csrl(TASKS, base, out=out, **settings)
    result, steps = train_csrl(TASKS, base, out=out, **settings), sampled(out)
    counts = {task.id: sum(task.id in step for step in steps) for task in TASKS}
    assert counts == {task.id: 4 if "open" in task.id else 2 for task in TASKS}
    assert all({"open 1", "open 2"} <= step for step in steps if any("open" in task for task in step))
    assert result.history[-1]["retired"] == 4


def test_a_job_ends_when_every_subtask_has_retired(base, out):
    result = train_csrl(TaskSet(TASKS.train[:2]), base, out=out, max_steps=50, **QUICK)
    assert len(result.history) == 2


def test_refills_keep_to_the_budget(base, out):
    result = train_csrl(TASKS, base, out=out, max_rollouts=9, epochs=3, **QUICK)
    assert 4 <= sum(step["rollouts"] for step in result.history) <= 9
