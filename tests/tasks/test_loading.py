import contextlib
import csv
import datetime
import io
import json
import re
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw_skill.errors import InputError
from openclaw_skill.tasks import Command, Regex, Rubric, Task, exact_match, load_tasks, tables, token_f1

ROWS = [("Zip of Agawam, MA?", "01234"), ("Namibia's code; short", "NA"), ("Café price", "1.50")]
CLEAN = 'question,answer\n"Zip of Agawam, MA?",01234\nNamibia\'s code; short,NA\nCafé price,1.50\n'
SEMICOLONS = 'question;answer\nZip of Agawam, MA?;01234\n"Namibia\'s code; short";NA\nCafé price;1.50\n'
OBJECTS = [{"question": question, "answer": answer} for question, answer in ROWS]
JSONL = "".join(json.dumps(row) + "\n" for row in OBJECTS)


def load(tmp_path, name, text, **options):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return load_tasks(tmp_path / name, **options)


def pairs(tasks):
    return [(task.prompt, task.answers[0]) for task in tasks]


SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.CSV": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "tabs.csv": "question\tanswer\n" + "".join(f"{q}\t{a}\n" for q, a in ROWS),
    "header.csv": CLEAN.replace("question,answer", " Question , ANSWER "),
    "empty-rows.csv": "\n" + CLEAN.replace("01234\n", "01234\n\n,\n") + ",\n\n",
    "title.csv": "My tasks, March\n,\n" + CLEAN,
    "empty-columns.csv": CLEAN.replace("\n", ",,\n"),
    "joined.csv": CLEAN.replace("Café", "question,answer\nCafé"),
    "joined-marks.csv": CLEAN.replace("Café", "\ufeffquestion,answer\nCafé"),
    "trailing-comma.csv": CLEAN.replace("NA", "NA,"),
    "joined-marks.jsonl": JSONL.replace("{", "\ufeff{"),
    "tagged.json": json.dumps({"tags": [], "data": OBJECTS}),
    "clean.jsonl": JSONL,
    "bom.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "numbers.jsonl": JSONL.replace('"1.50"', "1.50"),
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "by-id.json": json.dumps(dict(enumerate(OBJECTS, 1))),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, name):
    tasks = load(tmp_path, name, SAVED[name])
    assert pairs(tasks) == ROWS
    assert [task.id for task in tasks] == ["1", "2", "3"]


def test_a_workbook_gives_what_was_typed(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Tasks")
    typed = [(1234, "00000"), ("NA", "@"), (1.5, "0.00"), (0.25, "0%"), (7.0, "General"), (1.256, "0.0")]
    typed += [
        (5.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)'),
        (datetime.time(9, 30), "h:mm"),
        ("a_x000D_\nb", "@"),
    ]
    for row in [["My tasks"], [], ["Question", "Answer"], ["day", datetime.date(2024, 2, 1)]]:
        sheet.append(row)
    for value, style in typed:
        sheet.append(["q", value])
        sheet.cell(sheet.max_row, 2).number_format = style
    book.save(tmp_path / "tasks.xlsx")
    answers = [task.answers[0] for task in load_tasks(tmp_path / "tasks.xlsx")]
    assert answers == ["2024-02-01", "01234", "NA", "1.50", "25%", "7", "1.256", "5.50", "9:30", "a\nb"]

    book.copy_worksheet(sheet)
    book.save(tmp_path / "tasks.xlsx")
    with pytest.raises(InputError, match="sheets Tasks, Tasks Copy"):
        load_tasks(tmp_path / "tasks.xlsx")


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_merged_cell_belongs_to_all_its_rows_and_a_far_formatted_one_costs_nothing(tmp_path):
    book = workbook(
        Tasks=[["context", "question", "answer"], ["Ada did.", "Who?", "Ada"], [None, "Did?", "yes"]]
    )
    book["Tasks"].merge_cells("A2:A4")
    book["Tasks"]["XFD1048576"].number_format = "0.00"
    prompts = [task.prompt for task in load(tmp_path, "t.xlsx", saved(book))]
    assert prompts == ["Ada did.\n\nQuestion: Who?", "Ada did.\n\nQuestion: Did?"]


def with_result(formula_cell, header):
    """A workbook whose one formula is stored as a spreadsheet program would store it."""
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(saved(workbook(Tasks=[header, ["q", "a", "=1"]])))) as old,
        zipfile.ZipFile(file, "w") as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, re.sub(rb'<c r="C2".*?</c>', b'<c r="C2" %s</c>' % formula_cell, old.read(name))
            )
    return file.getvalue()


def test_a_formula_gives_its_result_and_one_without_is_refused_where_it_matters(tmp_path):
    used, unused = ["question", "answer", "context"], ["question", "answer", "note"]
    for cell, prompt in [(b"><f>1</f><v>1</v>", "1\n\nQuestion: q"), (b't="str"><f>1</f><v></v>', "q")]:
        assert pairs(load(tmp_path, "t.xlsx", with_result(cell, used))) == [(prompt, "a")]
    for cell, cause in [(b"><f>1</f>", "has no result"), (b't="e"><f>1</f><v>#REF!</v>', "gives #REF!")]:
        assert pairs(load(tmp_path, "t.xlsx", with_result(cell, unused))) == [("q", "a")]
        with pytest.raises(InputError, match=f"row 2: the formula in C2 {cause}"):
            load(tmp_path, "t.xlsx", with_result(cell, used))


def test_a_sheet_that_is_named_after_a_split_is_never_passed_over(tmp_path):
    rows = [["question", "answer"], ["q", "a"]]
    tasks = load(tmp_path, "t.xlsx", saved(workbook(Train=rows, Test=rows)))
    assert (len(tasks.train), len(tasks.test)) == (1, 1)
    with pytest.raises(InputError, match="sheet Test row 2: there is no 'question' column"):
        load(tmp_path, "t.xlsx", saved(workbook(Train=rows, Test=[["questions", "answer"], ["q", "a"]])))


@pytest.mark.parametrize("cell", ["['a 😀', \"b's\"]", "['a 😀'\n \"b's\"]", json.dumps(["a 😀", "", "b's"])])
def test_a_cell_lists_answers_as_python_numpy_or_json_writes_them(tmp_path, cell):
    (task,) = load(tmp_path, "t.csv", 'question,answers\nq,"' + cell.replace('"', '""') + '"')
    assert task.answers == ("a 😀", "b's", cell)


def test_any_column_can_be_renamed_and_then_has_only_its_new_meaning(tmp_path):
    text = "setup,regex,fold,criteria\nAny digit,\\d,train,\nA poem,,test,Rhymes\n"
    names = {"question": "setup", "answer": "regex", "split": "fold", "rubric": "criteria"}
    tasks = load(tmp_path, "t.csv", text, columns=names)
    assert tasks.train == [Task("Any digit", "\\d", id="train-1")]
    assert tasks.test == [Task("A poem", id="test-1", verifier=Rubric("Rhymes"))]
    with pytest.raises(InputError, match="not 'fold'"):
        load(tmp_path, "t.csv", text, columns={"fold": "split"})


def test_given_splits_come_from_file_names_keys_or_a_column(tmp_path):
    (tmp_path / "folder").mkdir()
    for name, row in zip(["train", "Validation", "test"], OBJECTS, strict=True):
        (tmp_path / "folder" / f"{name}.jsonl").write_text(json.dumps(row))
    names = ["train", "dev", "test"]
    by_key = json.dumps({name: [row] for name, row in zip(names, OBJECTS, strict=True)})
    by_column = json.dumps([{**row, "split": name} for name, row in zip(names, OBJECTS, strict=True)])
    for tasks in (
        load_tasks(tmp_path / "folder"),
        load(tmp_path, "a.json", by_key),
        load(tmp_path, "b.json", by_column),
    ):
        assert [pairs(split) for split in (tasks.train, tasks.val, tasks.test)] == [[row] for row in ROWS]


def test_a_row_can_carry_a_whole_task(tmp_path):
    rows = [
        {"id": 7, "question": "Who?", "context": "Ada did.", "answers": {"text": ["Ada", "She"]}},
        {
            "prompt": "Sort it",
            "family": "files",
            "files": {"a": "2\n1\n"},
            "check": "cmp b key",
            "check_files": {"key": "1\n2\n"},
            "subtasks": ["Look", {"prompt": "Write b", "check": "test -f b", "name": "write"}],
        },
        {"prompt": "A year", "regex": r"\d{4}"},
        {"prompt": "A poem", "rubric": ["Rhymes"]},
    ]
    first, second, third, fourth = load(tmp_path, "t.json", json.dumps(rows), verifier="f1")
    assert (first.id, first.prompt, first.answers) == ("7", "Ada did.\n\nQuestion: Who?", ("Ada", "She"))
    assert (first.verifier, third.verifier, fourth.verifier) == (
        token_f1,
        Regex(r"\d{4}"),
        Rubric(("Rhymes",)),
    )
    assert (second.family, second.files) == ("files", {"a": "2\n1\n"})
    assert second.verifier == Command("cmp b key", {"key": "1\n2\n"})
    assert [(step.name, step.verifier) for step in second.subtasks] == [
        ("", None),
        ("write", Command("test -f b")),
    ]


def test_a_blank_check_is_no_check_and_a_cell_can_list_criteria(tmp_path):
    text = 'question,answer,check,rubric\na,b," ",\nc,,,"[""Short"", ""Rhymes""]"\n'
    verifiers = [task.verifier for task in load(tmp_path, "t.csv", text)]
    assert verifiers == [exact_match, Rubric(("Short", "Rhymes"))]


def test_other_column_names(tmp_path):
    text = CLEAN.replace("question,answer", "User Text,label")
    assert pairs(load(tmp_path, "t.csv", text, columns={"question": "user text", "answer": "label"})) == ROWS


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "text,label\na,b\n", "no 'question' column, only text, label"),
        ("t.csv", "question;label\na;b\n", "no 'answer' column"),
        ("t.csv", "question,answer\na,b\nc,\n", "line 3: its answer is empty"),
        ("t.csv", "question,answer\nWell, what?,b\n", "line 2 has more cells"),
        ("t.csv", 'question,answer\n"open,b\nc,d\n', "line 2 has a stray or unclosed quote"),
        ("t.csv", "question,answer,Answer\na,b,c\n", "two columns named 'answer'"),
        ("t.csv", "id,question,answer\n1,a,b\n1,c,d\n", "2 tasks have the id '1'"),
        ("t.csv", "question,answer,split\na,b,train\nc,d,\n", "has no split"),
        ("t.csv", "question,answer\n", "holds no tasks"),
        ("t.csv", CLEAN.encode("cp1252"), "not UTF-8"),
        ("t.jsonl", JSONL + "{oops\n", "line 4 is not valid JSON"),
        ("t.jsonl", '{"prompt": "a", "answer": "b", "files": {"../x": ""}}', "outside its workspace"),
        ("t.jsonl", '{"prompt": "a", "regex": "("}', "not a regular expression"),
        ("t.jsonl", '{"prompt": "a", "answers": {"text": []}}', "line 1: its answer is empty"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.json", '[{"prompt": "a", "answer": ' + "[" * 800 + "]" * 800 + "}]", "too deeply|is empty"),
        ("t.csv", "question,answer,note\na,b,\nWell, what?,b,\n", "line 3 has more cells"),
        ("t.csv", "question;answer;verifier\na;1,5;number\n", "'1,5' is not one plain number"),
        ("t.csv", "question;answer;verifier\na;1.234,50 €;number\n", "not one plain number"),
        ("t.csv", "question;answer;verifier\na;12\xa0000;number\n", "not one plain number"),
        ("t.jsonl", '{"prompt": "a", "answers": [""]}', "its answer is empty"),
        ("t.json", json.dumps({"train": OBJECTS, "test": [*OBJECTS, None]}), "test 4 is not an object"),
        ("t.json", json.dumps({**OBJECTS[0], "subtasks": OBJECTS}), "one list of tasks"),
        ("t.json", '{"1": {"prompt": "a"}, "1": {"prompt": "b"}}', "two different values for '1'"),
        ("t.xlsx", "text", "not an xlsx workbook"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_bad_files_get_one_line_with_the_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load(tmp_path, name, text)
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(tables.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit is"):
        load_tasks(tmp_path / "t.csv")


CELLS = st.text(st.sampled_from('ab é0,;\t"\n|'), min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1), st.sampled_from(",;\t"))
def test_any_table_reads_back_as_written(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("question", "answer"), *rows])
    assert pairs(load_tasks(path)) == rows


FIELDS = st.sampled_from(
    ["question", "answer", "text", "files", "subtasks", "check", "rubric", "id", "split"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=5),
)


@given(VALUES, st.sampled_from(["t.json", "t.jsonl", "t.csv"]))
def test_any_content_is_read_or_refused_clearly(tmp_path_factory, value, name):
    row = {"question": "q", "answer": "a", **value} if isinstance(value, dict) else value
    with contextlib.suppress(InputError):
        assert all(task.prompt for task in load(tmp_path_factory.getbasetemp(), name, json.dumps(row)))


def test_a_huge_cell_leaves_the_limit_of_other_csv_readers(tmp_path):
    before = csv.field_size_limit()
    (tmp_path / "tasks.csv").write_text(f"question,answer\n{'q' * (before + 1)},a\n")
    assert len(load_tasks(tmp_path / "tasks.csv").unsplit[0].prompt) == before + 1
    assert csv.field_size_limit() == before
