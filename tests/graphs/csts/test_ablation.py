"""The command behind the real-model tables, with scripted models."""

from benchmarks.csts.real_models import Study, families_study, joined, stage, table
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
    return Study(sets, [student, teacher], [teacher], outsider, ["one-model", "gen-only", "paper"])


def test_the_ablation_calls_only_a_stages_own_models_and_resumes(tmp_path):
    study, called = scripted_study(), []

    def run(*arguments):
        before = [len(model.calls) for model in study.models]
        result = stage(*arguments)
        called.append(
            {m.model for m, calls in zip(study.models, before, strict=True) if len(m.calls) > calls}
        )
        return result

    lines = table(lambda: study, tmp_path, [*study.rows, "default-search"], run)
    cells = {row: rest for row, *rest in (line.strip("|").strip().split(" | ") for line in lines)}
    assert cells["no-skill"][:3] == cells["paper"][:3] == ["100%", "0%", "0%"]
    assert cells["default-search"][:3] == ["100%"] * 3
    assert [cell.split()[0] for cell in cells["default-search"][3:6]] == ["+50.0", "+100.0", "+66.7"]
    assert cells["CSN-Assess: paper less gen-only"][3].startswith("+0.0 (")
    assert called[:2] == [set(), {"teacher"}] and called[-3:] == [{"teacher"}, {"student"}, {"outsider"}]
    assert not any("outsider" in names for names in called[:-1])

    called.clear()
    assert table(lambda: study, tmp_path, [*study.rows, "default-search"], run) == lines
    assert not any(called)


def test_the_three_families_are_tested_on_tasks_of_their_own():
    study = families_study()
    ids = [task.id for tasks in study.sets.values() for task in tasks]
    assert len(set(ids)) == len(ids) and study.outsider not in study.searchers
