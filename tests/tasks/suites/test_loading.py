import random

import pytest

from openclaw_skill.errors import InputError
from openclaw_skill.tasks import Turn, load_tasks
from openclaw_skill.tasks.suites import load_suite
from tests.support.suites import GREETING, task_text, write_files


@pytest.fixture
def load(tmp_path):
    def one(text, **others):
        write_files(tmp_path, {"tasks/task_a.md": text, **others})
        (task,) = load_suite(tmp_path)
        return task

    return one


def test_the_agent_gets_the_prompt_and_nothing_else(load):
    task = load(task_text(id="greet", category="writing", timeout_seconds=45))
    assert (task.id, task.prompt, task.family, task.timeout) == (
        "greet",
        "Write greeting.txt.",
        "writing",
        45,
    )
    assert not task.files


def test_backticks_inside_a_graders_string_do_not_end_it(load):
    grader = 'def grade(transcript, workspace_path):\n    return {"fenced": "```" in "a ``` b"}'
    assert load(task_text(grader=grader)).verifier.grader.source.strip() == grader


def test_headings_inside_a_fence_stay_in_the_prompt(load):
    prompt = "Fill in this form:\n\n```\n## Summary\n...\n## Expected Behavior\n...\n```\n\nThen stop."
    assert load(task_text(prompt)).prompt == prompt


def test_no_arrangement_of_fences_puts_the_grader_in_the_prompt(load):
    rng = random.Random(0)
    lines = ["```", "```python", "````", "~~~", "  ```sh", "text", "## Notes", "## Automated Checks", "---"]
    for _ in range(200):
        prompt = "\n".join(["Start.", *rng.choices(lines, k=rng.randint(1, 6))])
        seen = load(task_text(prompt)).prompt
        assert seen.startswith("Start.")
        assert not any(secret in seen for secret in ("def grade", "kind note", "Warmth", "polite"))


def test_dashes_inside_front_matter_do_not_end_it(load):
    diff = "--- a/x\n+++ b/x\n---\nend\n"
    text = task_text().replace("name:", "workspace_files:\n  - path: x.diff\n    content: |\n{}name:", 1)
    indented = "".join(f"      {line}\n" for line in diff.splitlines())
    assert load(text.replace("{}name:", f"{indented}name:")).files == {"x.diff": diff}


def test_a_rule_between_sections_is_not_part_of_the_prompt(load):
    assert load(task_text("Above.\n\n---\n\nBelow.\n\n---")).prompt == "Above.\n\n---\n\nBelow."


def test_the_id_comes_from_the_front_matter_before_the_file_name(load):
    assert load(task_text(id="task_16_other")).id == "task_16_other"
    assert load(task_text()).id == "task_a"


def test_a_misspelt_weight_is_ignored_as_upstream_ignores_it(load):
    task = load(task_text(grading_type="hybrid", grading_weights={"automated": 0.7, "llm": 0.3}))
    assert task.verifier.weights == (0.7, 0.5)


def test_a_source_with_a_stray_prefix_is_a_missing_asset(load):
    text = task_text(workspace_files=[{"source": "assets/a.ts", "dest": "a.ts"}])
    assert load(text, **{"assets/a.ts": "x"}).unrunnable == "missing from assets/: assets/a.ts"


def test_chinese_text_odd_file_names_and_windows_line_ends(load):
    files = [{"source": "报告 一.bin", "dest": "资料/报告 一.bin", "role": "data"}]
    text = "\ufeff" + task_text("请整理 ~/资料 和 /tmp/x。\n谢谢", workspace_files=files).replace(
        "\n", "\r\n"
    )
    task = load(text, **{"assets/报告 一.bin": b"\xff\r\n\0"})
    assert task.prompt == "请整理 ~/资料 和 /tmp/x。\n谢谢"
    assert task.files == {"资料/报告 一.bin": b"\xff\r\n\0"}
    assert task.verifier.grader.source.strip() == GREETING.strip()


def test_only_listed_files_are_copied_and_the_tasks_own_folder_comes_first(tmp_path):
    release = {
        "tasks/task_1.md": task_text(id="one", workspace_files=[{"source": s, "dest": s} for s in "ab"]),
        "assets/one/a": "own",
        "assets/one/answers.py": "secret",
        "assets/a": "shared",
        "assets/b": "shared",
    }
    write_files(tmp_path / "data/qwenclawbench-v9", release)
    (task,) = load_tasks(tmp_path)
    assert task.files == {"a": b"own", "b": b"shared"}


@pytest.mark.parametrize("source", ["../private", "link", "folder"])
def test_a_task_cannot_copy_a_file_from_outside_its_assets(tmp_path, load, source):
    write_files(tmp_path, {"private": "secret", "assets/folder/a": ""})
    for link in ("assets/link", "assets/folder/link"):
        (tmp_path / link).symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match="leads outside"):
        load(task_text(workspace_files=[{"source": source, "dest": "x"}]))


def test_sessions_replace_the_placeholder_prompt(load):
    sessions = ["One.", {"id": "b", "message": "Two."}, {"prompt": "Three.\n", "new_session": True}]
    task = load(task_text("See the sessions.", sessions=sessions))
    assert task.turns == (Turn("One."), Turn("Two."), Turn("Three.", fresh=True))


def test_the_criteria_stand_in_for_a_missing_rubric(load):
    task = load(task_text(rubric="", grading_type="llm_judge"))
    assert task.verifier.judge.rubric == "- The file exists\n- It is polite"


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (
            "run_first: [task_c]\ncore: [task_a]\ncategories: {x: [task_a], y: [task_c], z: }",
            [("task_c", "y"), ("task_a", "x")],
        ),
        ("tasks: [task_b, task_a]", [("task_b", "own"), ("task_a", "own")]),
    ],
)
def test_a_manifest_chooses_orders_and_sorts_the_tasks(tmp_path, manifest, expected):
    tasks = {f"tasks/task_{name}.md": task_text(category="own") for name in "abc"}
    write_files(tmp_path, {**tasks, "tasks/manifest.yaml": manifest})
    assert [(task.id, task.family) for task in load_suite(tmp_path)] == expected


def test_a_checkout_its_task_folder_and_one_file_give_the_same_task(tmp_path):
    text = task_text(workspace_files=[{"source": "a", "dest": "b"}])
    write_files(tmp_path, {"tasks/task_a.md": text, "tasks/TASK_TEMPLATE.md": "", "assets/a": "x"})
    loaded = [list(load_suite(tmp_path / place)) for place in (".", "tasks", "tasks/task_a.md")]
    assert loaded[0] == loaded[1] == loaded[2]
    assert loaded[0][0].files == {"b": b"x"}


def test_other_paths_are_not_suites(tmp_path):
    write_files(tmp_path, {"README.md": "# Hello", "train.jsonl": ""})
    assert [load_suite(tmp_path / name) for name in (".", "train.jsonl", "absent")] == [None] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("## Prompt\nHello", "front matter"),
        ("---\nid: [\n---\n## Prompt\nHello", "not valid YAML: expected .* line 3"),
        ("---\nid: " + "[" * 5000 + "\n---\n", "nested too deeply"),
        (task_text(workspace_files=[{"path": "a", "contents": "b"}]), "path and content"),
        ("---\n- a\n---\n## Prompt\nHello", "dictionary"),
        (task_text(prompt=""), "no '## Prompt'"),
        (task_text(grading_type="manual"), "grading_type"),
        (task_text(timeout_seconds="soon"), "timeout_seconds"),
        (task_text(workspace_files=[{"dest": "a"}]), "source and dest"),
        (task_text(workspace_files=[{"path": "../a", "content": ""}]), "outside its workspace"),
        (task_text(prerequisites=["a database"]), "cli:PROGRAM"),
        (task_text("café").encode("latin-1"), "UTF-8"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_a_bad_file_is_named_with_its_fault_on_one_line(load, text, cause):
    with pytest.raises(InputError, match=rf"\Acannot read .*task_a\.md: .*{cause}.*\Z"):
        load(text)


def test_values_and_headings_as_people_type_them_read_like_the_clean_ones(tmp_path):
    typed = ["01234", "1.50", "no", "2024-02-01", "10:30"]
    front = {"grading_type": "hybrid", "workspace_files": [{"path": text, "content": text} for text in typed]}
    clean = task_text(id="007", **front)
    loose = clean.replace("'", "").replace("```python", "```py").replace("Behavior", "Behaviour")
    loose = loose.replace("## Prompt", "## Prompt:").replace("Judge Rubric", "Judge\xa0Rubric")
    write_files(tmp_path, {"task_a.md": clean, "Greeting.MD": loose})
    (task,) = load_suite(tmp_path / "Greeting.MD")
    assert (task,) == tuple(load_suite(tmp_path / "task_a.md"))
    assert (task.id, task.files) == ("007", {text: text for text in typed})
