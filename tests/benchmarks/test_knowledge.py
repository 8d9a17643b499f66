import csv
import json
import re
from types import SimpleNamespace

import pytest

from benchmarks.knowledge import intents, spider, workbench
from benchmarks.knowledge.learners import LEARNERS, WRITTEN
from benchmarks.knowledge.subject import group_of
from benchmarks.knowledge.table import SETS, subjects_of, table
from openclaw_skill import aevaluate
from openclaw_skill.errors import InputError
from tests.support.models import Scripted, text_of, tool_call

pytest.importorskip("pandas")

DUMP = r"""USE `dog_kennels`;
CREATE TABLE `Pets` (
  `id` int NOT NULL AUTO_INCREMENT,
  `name` varchar(10) COLLATE utf8mb4_general_ci DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB;
INSERT INTO `Pets` VALUES ROWS,(90,'O\'Hara\n\\n');
USE `other`;
CREATE TABLE `Secrets` (
  `id` int
) ENGINE=InnoDB;
""".replace("ROWS", ",".join(f"({n},'Pet{n}')" for n in range(20)))
RECORDS = '''
import pandas as pd
from langchain_core.tools import tool

CRM_DATA = pd.read_csv("data/customers.csv", dtype=str)

@tool("customer_relationship_manager.close")
def close(customer_id=None):
    """Mark a customer as won."""
    CRM_DATA.loc[CRM_DATA["customer_id"] == customer_id, "status"] = "Won"
    return "Closed."
'''


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def intercode(tmp_path):
    rows = [
        {"db": "dog_kennels", "query": wording.format(n), "gold": f"SELECT name FROM pets WHERE id = {n}"}
        for n in range(21)  # the last finds no row
        for wording in ("What is pet {} called?", "Name pet {}.")
    ]
    write(tmp_path / "data/sql/spider/ic_spider_dbs.sql", DUMP)
    write(tmp_path / "data/sql/spider/ic_spider_dev.json", json.dumps(rows))
    return tmp_path


@pytest.fixture
def kennels(intercode):
    return spider.load(intercode, "dog_kennels", corrects=True, sizes=(8, 8, 40))


def sql_agent(messages):
    """It knows the table only if its prompt names it."""
    if messages[-1].type == "tool" or "Change nothing" in messages[-1].text:
        return "Done."
    name = "pets" if "FROM pets" in messages[0].text else "animals"
    return tool_call(
        "run_sql", query=f"SELECT name FROM {name} WHERE id = {re.search(r'[0-9]+', messages[-1].text)[0]}"
    )


def test_wordings_share_a_split_and_empty_results_are_left_out(kennels):
    splits = [kennels.tasks.train, kennels.tasks.val, kennels.tasks.test]

    assert list(map(len, splits)) == [8, 8, 24]
    assert sum(len(set(map(group_of, tasks))) for tasks in splits) == 20


def test_the_dump_keeps_its_text_and_only_the_database_named():
    database = spider.Database(spider.convert(DUMP, "dog_kennels"))

    assert database.rows("SELECT name FROM pets WHERE id = 90") == [("O'Hara\n\\n",)]
    assert database.rows("SELECT id FROM pets WHERE name = 'PET3'") == [(3,)]
    assert database.rows("SELECT name FROM sqlite_master") == [("Pets",)]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM pets",
        "VACUUM INTO 'FILE'",
        "ATTACH 'FILE' AS x",
        "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x FROM c) SELECT count(*) FROM c",
        "SELECT 1; SELECT 2",
    ],
)
async def test_a_query_that_writes_or_never_ends_is_an_error(query, tmp_path, monkeypatch):
    monkeypatch.setattr(spider, "MOST_STEPS", 10_000)
    async with spider.Database(spider.convert(DUMP, "dog_kennels")).open() as session:
        assert session.tools[0].invoke(query.replace("FILE", str(tmp_path / "x"))).startswith("Error")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("order", "rows", "score"),
    [
        ("", [("Pet1", 1), ("Pet0", 0)], 1),
        (" ORDER BY id", [("Pet1", 1), ("Pet0", 0)], 0),
        ("", [(0, "Pet0"), (1, "Pet1"), (1, "Pet1")], 0),
        ("", [(0,), (1,)], 0),
        ("", None, 0),
    ],
)
def test_rows_are_compared_whole(order, rows, score):
    database = spider.Database(spider.convert(DUMP, "dog_kennels"))
    check = spider.SameRows(database, f"SELECT * FROM pets WHERE id < 2{order}", True)

    assert check(SimpleNamespace(environment=SimpleNamespace(last_rows=rows))).value == score


def optimizer_saying(text):
    def reply(messages):
        edits = {"edits": [{"op": "append", "content": text}]}
        return f"```\n{text}\n```" if "within ``` blocks" in text_of(messages) else json.dumps(edits)

    return Scripted(script=reply, model="optimizer")


async def lines_of(subject, rows, agent, optimizer, out, **options):
    lines = [line async for line in table([subject], rows, agent, optimizer, budget=80, out=out, **options)]
    return [line.strip("| ").split(" | ") for line in lines[1:-1]]


async def test_every_row_runs_within_the_budget_and_a_second_run_calls_no_model(kennels, tmp_path):
    agent, other = Scripted(script=sql_agent), Scripted(script=sql_agent, model="other")
    optimizer = optimizer_saying("Select FROM pets.")
    given = kennels, list(LEARNERS), agent, optimizer, tmp_path / "run"

    first = await lines_of(*given, transfer=other)
    seen = text_of(message for call in optimizer.calls for message in call)
    for model in (agent, other):
        model.calls.clear()

    scores = {(row[1], row[2]): row[3] for row in first}
    assert scores["none", "scripted"] == "0.0%"
    assert {scores[row, "scripted"] for row in ("pasted", "default", "gepa")} == {"100.0%"}
    assert scores["default", "other"] == "100.0%"
    assert all(int(row[-2]) <= 80 for row in first)
    assert not any(task.prompt in seen for task in kennels.tasks.test)
    assert await lines_of(*given, transfer=other) == first
    assert not agent.calls and not other.calls


async def test_pass_or_fail_gives_no_learner_the_gold_query(intercode, tmp_path):
    subject = spider.load(intercode, "dog_kennels", corrects=False, sizes=(4, 4, 4))
    optimizer = optimizer_saying("Try harder.")

    rows = await lines_of(
        subject, ["pasted", "default", "gepa"], Scripted(script=sql_agent), optimizer, tmp_path / "run"
    )

    assert [row[3] for row in rows] == ["0.0%"] * 3
    assert optimizer.calls and not any("FROM pets" in text_of(call) for call in optimizer.calls)


@pytest.mark.parametrize(("closes", "score"), [("{}", 1), ("", 0), ("0{}", 0)])
async def test_each_workbench_rollout_changes_records_of_its_own(tmp_path, closes, score):
    write(tmp_path / "src/tools/customer_relationship_manager.py", RECORDS)
    write(tmp_path / "src/tools/company_directory.py", "")
    write(tmp_path / "data/customers.csv", "customer_id,status\n" + "".join(f"{n},Lead\n" for n in range(8)))
    path = tmp_path / f"data/processed/queries_and_answers/{workbench.DOMAIN}_queries_and_answers.csv"
    write(path, "query,answer\nDo nothing,[]\n")
    with path.open("a") as file:
        gold = '{}.close.func(customer_id="{}")'
        csv.writer(file).writerows((f"Close {n}", [gold.format(workbench.DOMAIN, n)]) for n in range(8))

    def agent(messages):
        asked = messages[-1].type == "human" and closes
        return tool_call("close", customer_id=closes.format(messages[-1].text[-1])) if asked else "Done."

    tasks = workbench.load(tmp_path, sizes=(1, 1, 40)).tasks
    result = await aevaluate(tasks, Scripted(script=agent), out=tmp_path / "run")

    assert (len(tasks.test), result.score) == (6, score)


def test_the_intents_are_listed_for_every_row(tmp_path):
    for name in ("train", "val", "test"):
        write(tmp_path / f"{name}.csv", f"text,label\npay {name},pay_bill\nsend {name},transfer\n")

    assert intents.load(tmp_path).system_prompt.endswith("pay_bill, transfer.")


def test_every_set_has_a_written_skill_and_names_its_missing_data():
    assert {path.stem for path in WRITTEN.iterdir()} == set(SETS)
    with pytest.raises(InputError, match="crm needs --workbench"):
        list(subjects_of(SimpleNamespace(sets=["crm"], workbench=None)))
