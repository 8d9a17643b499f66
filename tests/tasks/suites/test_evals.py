import json

import pytest

from openclaw_skill import InputError, load_tasks
from openclaw_skill.tasks import Rubric

PDF = b"%PDF-\xff\x00"


def skill_with(tmp_path, *evals):
    (tmp_path / "pdf/evals/files").mkdir(parents=True)
    (tmp_path / "pdf/SKILL.md").write_text("---\nname: pdf\ndescription: PDFs.\n---\nRead them.\n")
    (tmp_path / "pdf/evals/files/a.pdf").write_bytes(PDF)
    (tmp_path / "pdf/evals/evals.json").write_text(json.dumps({"skill_name": "pdf", "evals": evals}))
    return tmp_path / "pdf"


@pytest.mark.parametrize("inner", ["", "evals", "evals/evals.json"])
def test_evals_load_as_they_are(tmp_path, inner):
    common = {"expected_output": "A summary", "files": ["evals/files/a.pdf"]}
    skill = skill_with(
        tmp_path,
        common | {"id": 0, "prompt": "Sum it up", "expectations": ["It is short", "It is right"]},
        common | {"id": 7, "prompt": "Read a.pdf", "assertions": [{"text": "It has a title"}]},
        {"prompt": "Say hello", "expected_output": "A greeting", "files": [], "assertions": []},
    )
    assert [(t.id, t.prompt, t.files, t.verifier, t.answers) for t in load_tasks(skill / inner)] == [
        (
            "0",
            "Sum it up\n\nInput files: evals/files/a.pdf",
            {"evals/files/a.pdf": PDF},
            Rubric(("It is short", "It is right")),
            (),
        ),
        ("7", "Read a.pdf", {"a.pdf": PDF}, Rubric(("It has a title",)), ()),
        ("3", "Say hello", {}, Rubric(("A greeting",)), ()),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"files": ["missing.pdf"]}, "eval 1: there is no file missing.pdf"),
        ({"files": ["../private.txt"]}, "is outside"),
        ({"expected_output": ""}, "neither expectations nor"),
        ({"prompt": None}, "eval 1: prompt"),
    ],
)
def test_a_bad_eval_is_refused(tmp_path, change, message):
    (tmp_path / "private.txt").write_text("mine")
    with pytest.raises(InputError, match=message):
        load_tasks(skill_with(tmp_path, {"prompt": "Go", "expected_output": "Gone"} | change))


def test_another_file_of_that_name_is_still_a_table(tmp_path):
    (tmp_path / "evals.json").write_text('[{"question": "Q", "answer": "A"}]')
    assert [task.answers for task in load_tasks(tmp_path / "evals.json")] == [("A",)]
