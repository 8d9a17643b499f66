"""Each task kind, from files in its published format to a score."""

import base64
import csv
import datetime
import io
import json
import re
import runpy
from collections import Counter

import pytest
from openpyxl import Workbook
from PIL import Image

from examples.task_kinds import document_qa, image_qa, math_choice, search_qa, spreadsheets
from openclaw_skill import evaluate
from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import RunStore
from openclaw_skill.tasks import Attempt, Task
from tests.support.models import Scripted, tool_call
from tests.support.server import ModelServer, request_text


def write_json(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(rows))
    return path


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def results(tasks, script, tmp_path):
    evaluation = evaluate(tasks, Scripted(script=script), out=tmp_path / "run", sandbox="local")
    return {task.id: (task.score, task.details) for task in evaluation.tasks}


def feedback(tmp_path):
    with RunStore(tmp_path / "run") as store:
        return {rollout.task_id: rollout.feedback for rollout in store.rollouts()}


def quiz(number, answer):
    context = f"[DOC] [TLE] Result {number} [PAR] It was {answer}. [DOC] [TLE] Other [PAR] Unrelated."
    return {"id": number, "question": f"Clue {number}", "context": context, "answers": [answer, "alias"]}


def test_search_qa_scores_the_test_split_by_the_last_answer_tag(tmp_path):
    write_json(tmp_path / "data/train/items.json", [quiz(0, "Oslo")])
    write_json(tmp_path / "data/test/items.json", [quiz(1, "the Nile"), quiz(2, "Blue Nile")])
    tasks = search_qa.load(tmp_path / "data")
    assert "Result 1\nIt was the Nile.\n\nOther\nUnrelated." in tasks.test[0].prompt
    assert results(tasks, lambda _: "<answer>Oslo</answer> No: <answer>Nile!</answer>", tmp_path) == {
        "1": (1, {"exact_match": 1, "token_f1": 1}),
        "2": (0, {"exact_match": 0, "token_f1": pytest.approx(2 / 3)}),
    }


def test_an_example_evaluates_and_learns_from_the_command_line(tmp_path, monkeypatch, capsys):
    def script(request):
        text = request_text(request)
        if "JSON" in text:
            return json.dumps({"edits": [{"op": "append", "text": "Read the first result."}]})
        helped = request["messages"][0]["role"] == "system"
        return f"<answer>{re.findall('It was (.*)', text)[-1] if helped else 'unknown'}</answer>"

    data = write_json(tmp_path / "rows.json", [quiz(number, f"city{number}") for number in range(30)])
    with ModelServer(script) as server:
        for extra, start in [([], "0.0% on 30 tasks"), (["--optimizer", server.spec()], "improved")]:
            arguments = [str(data), "--model", server.spec(), "--out", str(tmp_path / "run"), *extra]
            monkeypatch.setattr("sys.argv", ["", *arguments])
            runpy.run_path(search_qa.__file__, run_name="__main__")
            assert capsys.readouterr().out.startswith(start)


def test_a_missing_field_or_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"rows\.json item 1 has no 'context'"):
        search_qa.load(write_json(tmp_path / "rows.json", [{"id": 1}]))
    row = {"uid": "1", "question": "?", "answer": "1", "source_files": "lost.txt"}
    with pytest.raises(InputError, match=r"lost\.txt"):
        document_qa.load(write_csv(tmp_path / "rows.csv", [row]))


def test_rows_read_alike_from_a_table_and_from_json(tmp_path):
    (tmp_path / "documents").mkdir()
    for name in ("documents/a.txt", "page.png"):
        (tmp_path / name).write_text("content")
    row = {**quiz(1, "Oslo"), "uid": 1, "questionId": 1, "source_files": ["a.txt"], "image_path": "page.png"}
    row["answer"] = row["answers"]
    write_json(tmp_path / "Validation.JSON", [row])
    write_csv(tmp_path / "test.csv", [{**row, "source_files": " a.txt "}])
    for kind in (search_qa, document_qa, image_qa):
        tasks = kind.load(tmp_path)
        (listed,), (written,) = tasks.val, tasks.test
        assert (listed.prompt, listed.files) == (written.prompt, written.files)
        assert listed.answers == written.answers[:2] == ("Oslo", "alias")
        with pytest.raises(InputError, match="item 1: its answer is empty"):
            kind.load(write_json(tmp_path / "blank.json", [{**row, "answer": "", "answers": []}]))


def test_document_qa_searches_the_documents_in_the_sandbox(tmp_path):
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents/1941.txt").write_text("Filler\n" * 5000 + "Receipts: 2,602\n")
    (tmp_path / "documents/1942.txt").write_text("Outlays: 507\n")
    rows = [
        {"uid": "a", "question": "Receipts?", "answer": "2602", "source_files": "1941.txt\r\n1942.txt"},
        {"uid": "b", "question": "Receipts?", "answer": "507", "source_files": '["1941.txt"]'},
    ]

    def script(messages):
        if len(messages) == 1:
            return tool_call("exec", command="grep -h Receipts *.txt")
        return f"<answer>{re.search('Receipts: (.*)', messages[-1].text)[1]}</answer>"

    scores = results(document_qa.load(write_csv(tmp_path / "officeqa.csv", rows)), script, tmp_path)
    assert (scores["a"][0], scores["b"][0]) == (1, 0)


def test_image_qa_shows_the_picture_and_scores_by_anls(tmp_path):
    cases = {"red": "['Crimson', 'RED  page']", "blue": "blue pages", "green": "[illegible]"}
    for colour in cases:
        Image.new("RGB", (4, 4), colour).save(tmp_path / f"{colour}.png")
    rows = [
        {"questionId": colour, "question": "What is it?", "answer": answer, "image_path": f"{colour}.png"}
        for colour, answer in cases.items()
    ]

    def script(messages):
        header, data = messages[0].content[0]["image_url"]["url"].split(",")
        assert header == "data:image/png;base64"
        pixel = Image.open(io.BytesIO(base64.b64decode(data))).getpixel((0, 0))
        return f"<answer>{['red', 'green', 'blue'][pixel.index(max(pixel))]} page</answer>"

    assert results(image_qa.load(write_csv(tmp_path / "docvqa.csv", rows)), script, tmp_path) == {
        "red": (1, {"anls": 1}),
        "blue": (0, {"anls": 0.9}),
        "green": (0, {"anls": 0}),
    }
    assert image_qa.edit_distance("kitten", "sitting") == 3


def test_math_choices_are_shuffled_and_the_theorem_is_hidden(tmp_path):
    question = {
        "question": "Which holds?",
        "correct_choice": {"label": "A", "text": "the truth"},
        "choices": [{"label": label, "text": f"claim {label}"} for label in "BCDE"],
    }
    rows = [
        {"no": n, "month": "202601", "theorem": "HINT", "sketch": "HINT", "mcq": question} for n in range(50)
    ]
    tasks = math_choice.load(write_json(tmp_path / "qa.json", rows))
    assert not any("HINT" in task.prompt for task in tasks)
    assert list(tasks) == list(math_choice.load(tmp_path / "qa.json"))
    labels = Counter(task.answers[0] for task in tasks)
    assert sorted(labels) == list("ABCDE")

    def mean(script, name):
        return evaluate(tasks, Scripted(script=script, model=name), out=tmp_path / "run").score

    assert mean(lambda m: f"<answer>{re.search('(.). the truth', m[0].text)[1]}</answer>", "reads") == 1
    assert mean(lambda _: "<answer>A</answer>", "guesses") == labels["A"] / 50


def workbook(rows, title="Sales, Q1"):
    book = Workbook()
    book.active.title = title
    for row in rows:
        book.active.append(row)
    return book


SOLUTIONS = {
    "general": "sheet['C1'] = sheet['A1'].value / sheet['B1'].value; book.save('output.xlsx')",
    "memorised": "sheet['C1'] = '0.333'; book.save('output.xlsx')",
    "crashing": "raise SystemExit('oops')",
    "garbage": "open('output.xlsx', 'w').write('text')",
}


def test_spreadsheets_run_the_script_on_every_case(tmp_path):
    (tmp_path / "books").mkdir()
    for number, (a, b, c) in enumerate([(1, 3, 0.33), (9, 2, 4.5)], 1):
        workbook([[a, b]]).save(tmp_path / f"books/{number}_7_input.xlsx")
        workbook([[a, b, c]]).save(tmp_path / f"books/{number}_7_answer.xlsx")
    shared = {"spreadsheet_path": "books", "instruction_type": "Cell-Level", "answer_position": "C1"}
    rows = [{"id": name, "instruction": name, **shared} for name in SOLUTIONS]

    def script(messages):
        if len(messages) > 1:
            return "Done."
        start = "import openpyxl; book = openpyxl.load_workbook('input.xlsx'); sheet = book.active\n"
        return tool_call("write", path="solution.py", content=start + SOLUTIONS[messages[0].text.split()[0]])

    assert results(spreadsheets.load(write_json(tmp_path / "dataset.json", rows)), script, tmp_path) == {
        "general": (1, {"cases_passed": 1}),
        "memorised": (0, {"cases_passed": 0.5}),
        "crashing": (0, {"cases_passed": 0}),
        "garbage": (0, {"cases_passed": 0}),
    }
    told = feedback(tmp_path)
    assert told["memorised"] == "Case 2: Sales, Q1!C1 is '0.333', not 4.5"
    assert "oops" in told["crashing"]
    assert "not a workbook" in told["garbage"]


@pytest.mark.parametrize(
    ("given", "position", "wrong"),
    [
        ([["1.004", "", datetime.datetime(2026, 1, 2, 3), "x"]], "A1:D1", []),
        ([[1.01, 0, datetime.datetime(2026, 1, 3), "X"]], "A1:D1", ["A1", "B1", "C1", "D1"]),
        ([[2, 2, 2, 2]], "'Sales, Q1'!A1, 'Sales, Q1'!$D$1", ["A1", "D1"]),
        ([[1], ["extra"]], "A:A", ["A2"]),
        ([[2, 2, 2, 2]], "Sales, Q1'!A1,'Sales, Q1!'B1,'Sales, Q1!D1'", ["A1", "B1", "D1"]),
        ([[2], [2], [2]], "\xa0'Sales, Q1'!A1:2", ["A1", "A2"]),
    ],
)
def test_cells_compare_by_the_benchmarks_rules(given, position, wrong):
    solved = workbook([[1, None, datetime.datetime(2026, 1, 2), "x"]])
    found = spreadsheets.differences(workbook(given), solved, position, "")
    assert [re.search(r"!(\w+)", line)[1] for line in found] == wrong


def test_spreadsheets_load_despite_the_slips_in_the_published_rows(tmp_path):
    (tmp_path / "books").mkdir()
    workbook([[1]]).save(tmp_path / "books/1_42_init.xlsx")
    workbook([[2]]).save(tmp_path / "books/1_43_golden.xlsx")
    row = {"id": 42, "instruction": "Double it", "spreadsheet_path": "books", "instruction_type": "Cell"}
    row |= {"answer_position": "A1", "answer_sheet": "Sales, Q1,Costs"}
    [task] = spreadsheets.load(write_json(tmp_path / "dataset.json", [row]))
    [(start, solved)] = task.verifier.cases
    assert task.verifier.compare(solved, solved) == ""
    assert task.verifier.compare(start, solved) == "Sales, Q1!A1 is 1, not 2"
    with pytest.raises(InputError, match="item 1: 'the top' is not a list of cells"):
        spreadsheets.load(write_json(tmp_path / "dataset.json", [row | {"answer_position": "the top"}]))


@pytest.mark.parametrize(
    ("expected", "reply", "score"),
    [
        ("36,080", "36080 million", 1),
        ("36,080", "<answer>$36,080 nominal dollars</answer>", 1),
        ("1.5%", "1.5", 0),
        ("-1.5", "1.5", 0),
        ("1.5", "15", 0),
    ],
)
def test_document_qa_overlooks_units_as_skillopt_does(expected, reply, score):
    assert document_qa.same_figure(Attempt(Task("q", expected), reply)).value == score


@pytest.mark.filterwarnings("ignore:Game .* is not fully supported")
def test_text_game_is_won_step_by_step_in_real_textworld(tmp_path, monkeypatch):
    textworld = pytest.importorskip("textworld")
    from examples.task_kinds import text_game

    options = textworld.GameOptions()
    options.seeds, options.nb_rooms, options.nb_objects, options.quest_length = 1, 2, 3, 2
    options.path = str(tmp_path / "games/first.z8")
    _, game = textworld.make(options)
    rows = [{"gamefile": "games/first.z8", "task_type": "fetch"}]
    tasks = text_game.load(write_json(tmp_path / "games.json", rows))
    [task] = tasks
    assert game.objective[:30] in task.prompt
    assert "$$" not in task.prompt

    def player(name, commands):
        def script(messages):
            step = len(messages) // 2
            return tool_call("act", command=commands[step]) if step < len(commands) else "I won!"

        return Scripted(script=script, model=name)

    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    winner = player("winner", ["save", "script", *game.walkthrough])
    assert evaluate(tasks, winner, runs=3, out=tmp_path / "run").tasks[0].runs == [1, 1, 1]
    assert winner.calls[-1][-1].text == "You won."
    assert not list((tmp_path / "cwd").iterdir())
    assert evaluate(tasks, player("boaster", game.walkthrough[:1]), out=tmp_path / "run").score == 0
