"""The command behind the real-model tables, with scripted models."""

from benchmarks.csts.real_models import SEARCHES, Study, families_study, joined, table
from openclaw_skill.tasks.generated import generate_tasks
from tests.support.search import shell_model
from tests.support.solutions import SOLUTIONS


def scripted_study():
    sets = {
        level: joined([generate_tasks("config", steps=1, difficulty=level, train=2, val=0, test=2)], level)
        for level in ("medium", "hard")
    }
    tasks = [task for each in sets.values() for task in each]
    student, outsider = shell_model("student", tasks), shell_model("outsider", tasks)
    teacher = shell_model("teacher", tasks, knows=SOLUTIONS)
    return Study(sets, [student, teacher], [teacher], outsider)


async def test_the_ablation_tests_a_model_that_wrote_nothing_and_resumes(tmp_path):
    study = scripted_study()
    lines = await table(study, tmp_path, SEARCHES)
    cells = {row: rest for row, *rest in (line.strip("|").strip().split(" | ") for line in lines)}
    assert cells["no-skill"][:3] == cells["paper"][:3] == ["100%", "0%", "0%"]
    assert cells["default-search"][:3] == ["100%"] * 3
    assert [cell.split()[0] for cell in cells["default-search"][3:6]] == ["+50.0", "+100.0", "+66.7"]
    assert cells["CSN-Assess: paper less gen-only"][3].startswith("+0.0 (")
    tested = {task.prompt for tasks in study.sets.values() for task in tasks.test}
    assert {m.text for call in study.outsider.calls for m in call if m.type == "human"} == tested

    calls = [len(model.calls) for model in study.models]
    assert await table(study, tmp_path, SEARCHES) == lines
    assert [len(model.calls) for model in study.models] == calls


def test_the_three_families_are_tested_on_tasks_of_their_own():
    study = families_study()
    ids = [task.id for tasks in study.sets.values() for task in tasks]
    assert len(set(ids)) == len(ids) and study.outsider not in study.searchers
