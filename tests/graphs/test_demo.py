from openclaw_skill.cli.demo import describe
from openclaw_skill.graphs.demo import run_demo, smol
from openclaw_skill.tasks.generated import generate_tasks
from tests.support.search import shell_model
from tests.support.solutions import SOLUTIONS


def teacher_of(tasks):
    return shell_model("teacher", tasks, knows=SOLUTIONS)


def test_the_demo_shows_trees_skills_the_app_and_the_verdict(out):
    tasks = generate_tasks("config", train=2, val=2, test=8, max_turns=2)
    demo = run_demo(out, shell_model("student", tasks), teacher_of(tasks), tasks)
    text = "\n".join(describe(demo))
    assert f"   `- step 2: {tasks.train[0].subtasks[1].prompt}" in text
    assert "* example     from teacher  Q 0.50  Tran +1.00" in text
    assert "$ sed -i" in text and "checker: passed" in text
    assert "improved: 0.0% -> 100.0%" in text


def test_the_app_does_what_the_final_test_measured_with_a_real_model(out):
    tasks = generate_tasks("text", steps=1, train=2, val=1, test=1, max_turns=1)
    model = smol("135M")
    demo = run_demo(out, model, teacher_of(tasks), tasks)
    assert demo.trees[0].status == "verified"
    assert any(trial.rollout for node in demo.trees[0].layers[0].nodes for trial in node.trials)
    assert [run.score for run in demo.app_runs] == [demo.result.score]
