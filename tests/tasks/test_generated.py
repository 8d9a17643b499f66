from contextlib import asynccontextmanager

import pytest

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.sandboxes import LocalProvider, Snapshot
from openclaw_skill.tasks import Attempt
from openclaw_skill.tasks.generated import FAMILIES, generate_tasks
from tests.support.solutions import solution


@asynccontextmanager
async def attempt_at(task):
    provider = LocalProvider()
    async with provider.open(Snapshot.of(task.files)) as sandbox:
        assert (await sandbox.exec(task.setup or "true")).exit_code == 0
        yield Attempt(task, "I did it all.", sandbox=sandbox, sandboxes=provider)
    await provider.aclose()


@pytest.mark.parametrize("difficulty", ["easy", "medium", "hard"])
@pytest.mark.parametrize("family", FAMILIES)
async def test_each_check_fails_before_its_step_and_passes_after(family, difficulty):
    [task] = generate_tasks(family, steps=4, difficulty=difficulty, train=1).train
    async with attempt_at(task) as attempt:
        for step in task.subtasks:
            before = await step.verifier(attempt)
            assert before.value == 0 and "expected" in before.feedback
            await attempt.workspace.exec(solution(task, step.name))
            after = await step.verifier(attempt)
            assert after.value == 1, after.feedback
        whole = await task.verifier(attempt)
    assert whole.value == 1, whole.feedback
    assert list(whole.details) == [step.name for step in task.subtasks]


@pytest.mark.parametrize(
    ("family", "difficulty", "wrong_step", "command"),
    [
        ("logs", "easy", 0, "cp {source} {matches}"),
        ("logs", "hard", 0, "grep {level} '{source}' > {matches}"),
        ("logs", "easy", 1, "wc -l {source} > {count}"),
        ("csv", "easy", 0, "head -n 1 {source} > {rows}"),
        ("csv", "hard", 1, "cut -d, -f2 {rows} > {column}"),
        ("config", "easy", 0, "mv {source} {backup}"),
        ("config", "hard", 1, "sed -i s/{old}/{new}/ '{source}'"),
        ("config", "easy", 2, "echo {setting} > {source}"),
        ("git", "easy", 0, "git branch {branch}"),
        ("git", "easy", 1, "git add ."),
        ("files", "easy", 1, "cp *.{wanted} {folder}"),
        ("files", "easy", 2, "rm *.*"),
        ("scheduling", "easy", 1, "> {source}"),
        ("scheduling", "easy", 2, "echo '{hour} 0 * * * {name}' >> {source}"),
        ("text", "hard", 0, "cat '{first}' '{second}' > {joined}"),
    ],
)
async def test_near_misses_fail(family, difficulty, wrong_step, command):
    [task] = generate_tasks(family, steps=wrong_step + 1, difficulty=difficulty, train=1).train
    async with attempt_at(task) as attempt:
        for step in task.subtasks[:-1]:
            await attempt.workspace.exec(solution(task, step.name))
        assert (await attempt.workspace.exec(command.format(**task.metadata["values"]))).exit_code == 0
        score = await task.verifier(attempt)
    assert score.value == 0
    assert score.details[task.subtasks[-1].name] == 0


@pytest.mark.parametrize("steps", [2, 3])
async def test_committing_is_not_staging(steps):
    [task] = generate_tasks("git", steps=steps, train=1).train
    async with attempt_at(task) as attempt:
        await attempt.workspace.exec(f"{solution(task, 'stage-file')} && git commit -m Early")
        assert (await task.subtasks[1].verifier(attempt)).value == 0


def test_tasks_depend_on_the_seed_alone():
    tasks = generate_tasks(steps=[2, 3, 4], seed=3)
    assert fingerprint(tasks) == fingerprint(generate_tasks(steps=[2, 3, 4], seed=3))
    assert fingerprint(tasks) != fingerprint(generate_tasks(steps=[2, 3, 4], seed=4))
    assert generate_tasks("git", steps=[2, 3, 4], train=9, seed=3).test == [
        task for task in tasks.test if task.family == "git"
    ]


def test_siblings_share_step_names_and_no_test_task_is_seen_in_training():
    tasks = generate_tasks(steps=4, train=30, val=10, test=30).for_learning()
    for family in FAMILIES:
        siblings = [task for task in tasks if task.family == family]
        assert len({tuple(step.name for step in task.subtasks) for task in siblings}) == 1
        assert len({task.prompt for task in siblings}) == len(siblings)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"families": "mail"}, "mail"), ({"steps": 5}, "1 to 4"), ({"difficulty": "evil"}, "evil")],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        generate_tasks(**arguments)


def test_a_checker_keeps_the_key_that_stored_runs_know_it_by():
    assert fingerprint(generate_tasks("logs").train[0].verifier) == "1decc749d5653502dfc010b4ffd7e5de"
