"""The layouts in which public data sets are published. The rows are made up."""

import csv
import json

import pyarrow
import pyarrow.parquet
import pytest

from openclaw_skill.errors import InputError
from openclaw_skill.tasks import Attempt, Turn, load_tasks
from tests.tasks.test_loading import saved, workbook

ASKED, CITIES = "Capital of France?", ["Rome", "Paris", "Oslo"]
LETTERED = f"{ASKED}\n\nA. Rome\nB. Paris\nC. Oslo"


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)  # lists and objects as Python prints them, which pandas does too
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return path


def load(tmp_path, *rows, suffix="jsonl", **options):
    return list(load_tasks(write(tmp_path / f"t.{suffix}", list(rows)), **options))


def score(task, reply):
    return task.verifier(Attempt(task, reply)).value


def chat(*lines):
    return [{"role": role, "content": text} for role, text in zip(lines[::2], lines[1::2], strict=True)]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    "cells",
    [
        {"choices": CITIES, "answer": 1},
        {"choices": CITIES, "label": 1},
        {"choices": CITIES, "answer": "B"},
        {"choices": CITIES, "answer": "(b)"},
        {"options": CITIES, "answer": "Paris"},
        {"options": CITIES, "answer": "B. Paris"},
        {"options": ["A)Rome", "B)Paris", "C)Oslo"], "correct": "B", "rationale": "It is Paris."},
        {"options": dict(zip("ABC", CITIES, strict=True)), "answer": "Paris"},
        {"choices": {"text": CITIES, "label": ["A", "B", "C"]}, "answerKey": "B"},
        {"choices": {"text": CITIES, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"A": "Rome", "B": "Paris", "C": "Oslo", "D": "", "target": "B"},
        {"option_a": "Rome", "option_b": "Paris", "option_c": "Oslo", "answer": "B"},
        {"option1": "Rome", "option2": "Paris", "option3": "Oslo", "answer": "2"},
    ],
    ids=str,
)
def test_choices_reach_the_model_and_the_right_one_passes(tmp_path, cells, suffix):
    (task,) = load(tmp_path, {"question": ASKED, **cells}, suffix=suffix)
    assert task.prompt == LETTERED
    replies = ["B", "The answer is B.", "Paris", "A", "Rome", "1", "2"]
    assert [score(task, reply) for reply in replies] == [1, 1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("choices", "answers", "letters"),
    [
        (CITIES, [1, 3], "AC"),
        (CITIES, [1, 0], "BA"),
        (CITIES, [1.0, 0.0], "BA"),
        (["2", "0", "1"], [1, 0], "BA"),
        (["2", "0", "1"], ["1", "0"], "CB"),
        ([2, 0, 1], [1, 0], "CB"),
        (["C", "Go", "Rust"], ["C", "B"], "CB"),
        (["C", "Go", "Rust"], ["C", "Go"], "AB"),
    ],
)
def test_answers_are_read_in_the_way_that_fits_every_row(tmp_path, choices, answers, letters):
    tasks = load(tmp_path, *({"question": "q", "choices": choices, "answer": answer} for answer in answers))
    for task, right in zip(tasks, letters, strict=True):
        assert [letter for letter in "ABC" if score(task, letter)] == [right]


@pytest.mark.parametrize("answers", [[0, 3], [1, -1], ["A", "E"], [0, "n/a"]])
def test_an_answer_that_is_no_choice_is_refused(tmp_path, answers):
    with pytest.raises(InputError, match=r"line 2: its answer .* 3 choices"):
        load(tmp_path, *({"question": "q", "choices": CITIES, "answer": answer} for answer in answers))


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("row", "prompt", "answers"),
    [
        ({"input": "Hi", "target": "Ho"}, "Hi", ["Ho"]),
        ({"instruction": "Add.", "input": "1 2", "output": "3", "text": "Add. 1 2 3"}, "Add.\n\n1 2", ["3"]),
        ({"instruction": "Greet.", "input": "", "output": "Hi"}, "Greet.", ["Hi"]),
        ({"prompt": "Be brief.", "question": "Why?", "answer": "So"}, "Be brief.\n\nWhy?", ["So"]),
        ({"prompt": f"Q: {ASKED} Or?", "question": f"{ASKED} Or?", "answer": "a"}, f"Q: {ASKED} Or?", ["a"]),
        ({"passage": "It is.", "question": "Is it?", "answer": True}, "It is.\n\nQuestion: Is it?", ["true"]),
        ({"question": "Sum?", "answer": "1+2=<<1+2=3>>3\n#### 1,003"}, "Sum?", ["1,003"]),
        ({"problem": "Half?", "solution": r"So $\boxed{\frac{1}{2}}$."}, "Half?", [r"\frac{1}{2}"]),
        ({"problem": "Sum?", "solution": "Add: 3", "answer": "3"}, "Sum?", ["3"]),
        ({"question": "How many?", "query": "SELECT 3", "answer": "3"}, "How many?", ["3"]),
        ({"question": "Who?", "answer": {"value": "Ada", "aliases": ["Ada", "AL"]}}, "Who?", ["Ada", "AL"]),
        ({"question": "Who?", "answers": {"text": ["Ada"], "answer_start": [0]}}, "Who?", ["Ada"]),
        (
            {"messages": chat("system", "Be brief.", "user", "Hi", "assistant", "Ho")},
            "Be brief.\n\nHi",
            ["Ho"],
        ),
        ({"messages": chat("user", "Hi", "assistant", "Well, Ho"), "answer": "Ho"}, "Hi", ["Ho"]),
        ({"prompt": "Hi", "messages": chat("user", "Hi", "assistant", "Ho")}, "Hi", ["Ho"]),
        ({"prompt": chat("user", "Hi"), "completion": chat("assistant", "Ho")}, "Hi", ["Ho"]),
        ({"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Ho"}]}, "Hi", ["Ho"]),
        (
            {"messages": chat("user", "1", "assistant", "2", "user", "3", "assistant", "4")},
            "User: 1\n\nAssistant: 2\n\nUser: 3",
            ["4"],
        ),
        (
            {"question": {"stem": "Up?", "choices": [{"text": "No", "label": "A"}]}, "answerKey": "A"},
            "Up?\n\nA. No",
            ["A", "No"],
        ),
        ({"question": "Pick", "options": "red or blue", "answer": "red"}, "Pick\n\nred or blue", ["red"]),
        ({"question": "Add a and b", "a": 5, "b": 7, "answer": 12}, "Add a and b\n\nA. 5\nB. 7", ["12"]),
    ],
)
def test_common_layouts_need_no_flags_and_keep_the_answer_from_the_model(
    tmp_path, row, prompt, answers, suffix
):
    (task,) = load(tmp_path, row, suffix=suffix)
    assert (task.prompt, list(task.answers)) == (prompt, answers)


def test_a_worked_solution_is_scored_by_its_result(tmp_path):
    (task,) = load(tmp_path, {"question": "Eggs?", "answer": "9 * 2 = 18\n#### 18"})
    assert (score(task, "She has 9, so she makes $18."), score(task, "She makes $9.")) == (1, 0)


def test_squads_own_file_gives_a_task_for_each_question(tmp_path):
    questions = [{"id": n, "question": f"{n}?", "answers": [{"text": "Ada"}, {"text": "She"}]} for n in "ab"]
    data = {"version": "1.1", "data": [{"title": "T", "paragraphs": [{"context": "Ada.", "qas": questions}]}]}
    (tmp_path / "t.json").write_text(json.dumps(data))
    found = [(task.id, task.prompt, task.answers) for task in load_tasks(tmp_path / "t.json")]
    assert found == [(n, f"Ada.\n\nQuestion: {n}?", ("Ada", "She")) for n in "ab"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("items", [[1, 2, 3], ["x", "y", "z"]])
def test_a_list_is_one_answer_unless_the_column_is_answers(tmp_path, items, suffix):
    row, first = {"question": "Sort", "answer": items}, str(items[0])
    (task,) = load(tmp_path, row, suffix=suffix)
    assert (score(task, first), score(task, json.dumps(items))) == (0, 1)
    (renamed,) = load(tmp_path, row, suffix=suffix, columns={"answers": "answer"})
    (listed,) = load(tmp_path, {"question": "Any", "answers": items}, suffix=suffix)
    assert score(renamed, first) == score(listed, first) == 1


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_followups_become_turns(tmp_path, suffix):
    rows = [{"prompt": "Hi", "followups": turns, "answer": "a"} for turns in (["And?", "So?"], [])]
    assert [task.followups for task in load(tmp_path, *rows, suffix=suffix)] == [
        (Turn("And?"), Turn("So?")),
        (),
    ]


def test_a_messages_picture_reaches_the_model_and_other_media_are_refused(tmp_path):
    parts = [
        {"type": "text", "text": "What?"},
        {"type": "image_url", "image_url": {"url": "data:image/png,"}},
    ]
    (task,) = load(tmp_path, {"messages": chat("user", parts, "assistant", "A cat")})
    assert (task.prompt, task.pictures) == ("What?", ("data:image/png,",))
    with pytest.raises(InputError, match="'input_audio'"):
        load(tmp_path, {"messages": chat("user", [{"type": "input_audio"}], "assistant", "A cat")})


def test_a_column_that_is_not_shown_is_named_and_can_be_shown(tmp_path, caplog):
    row = {"question": "q", "answer": "a", "schema": "t(x)", "target": "9", "rationale": "As", "note": ""}
    assert load(tmp_path, row)[0].prompt == "q"
    assert "is not shown schema, target." in caplog.text
    caplog.clear()
    (task,) = load(tmp_path, row, columns={"context": "schema, target"})
    assert (task.prompt, caplog.text) == ("t(x)\n\n9\n\nQuestion: q", "")


def test_a_note_that_starts_with_a_columns_name_is_not_the_header(tmp_path):
    note, table = [["Instruction", "Fill in each row"]], [["question", "answer"], ["q", "a"]]
    (tmp_path / "t.xlsx").write_bytes(saved(workbook(Notes=note, Tasks=note + table)))
    assert [task.prompt for task in load_tasks(tmp_path / "t.xlsx")] == ["q"]


@pytest.mark.parametrize(
    "name", ["{}-0000{}-of-00002.parquet", "data/{}-0000{}-of-00002-9a0b.parquet", "{}/000{}.parquet"]
)
def test_shards_are_read_in_order(tmp_path, name):
    for split in ("train", "validation", "test"):
        for shard in (1, 0):
            write(tmp_path / name.format(split, shard), [{"question": f"{split} {shard}", "answer": 1.5}])
    tasks = load_tasks(tmp_path)
    assert [(task.id, task.prompt, *task.answers) for task in tasks.val] == [
        ("val-1", "validation 0", "1.5"),
        ("val-2", "validation 1", "1.5"),
    ]
    assert len(tasks) == 6


def test_parquet_gives_class_names_and_refuses_what_it_cannot_read(tmp_path):
    features = {"label": {"_type": "ClassLabel", "names": ["bad", "good"]}}
    table = pyarrow.table(
        {"question": ["q"], "label": [1], "image": [b"\xff"], "answer": pyarrow.array([0.1], "float32")},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    pyarrow.parquet.write_table(table, path := tmp_path / "t.parquet")
    assert [
        load_tasks(path, columns={"answer": name}).unsplit[0].answers for name in ("label", "answer")
    ] == [
        ("good",),
        ("0.1",),
    ]
    with pytest.raises(InputError, match="row 1: its column image holds binary data"):
        load_tasks(path, columns={"context": "image"})
    path.write_text("version https://git-lfs")
    with pytest.raises(InputError, match="not a readable Parquet file"):
        load_tasks(path)
