"""What the optimizer is shown of tool work, and the proposers that learn facts and procedures from it."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from openclaw_skill import Skill, Task, TaskSet, aoptimize
from openclaw_skill.agents import ModelAgent
from openclaw_skill.graphs.skillopt.cases import Case
from openclaw_skill.graphs.skillopt.proposers import BUILT_IN
from openclaw_skill.graphs.skillopt.proposers.corrections import by_coverage, correction_of
from openclaw_skill.graphs.skillopt.views import show_cases
from openclaw_skill.tasks import Score
from openclaw_skill.tasks.transcript import count_tokens
from tests.support.models import Scripted, text_of, tool_call
from tests.support.skillopt import appends, kind_of, make_tasks, optimizer, prompts, propose, records, target

TABLES = {"books": "tbl_volume", "loans": "tbl_lending", "members": "tbl_patron"}


@tool
def run_sql(query: str) -> str:
    """Run a query on the library's database."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("".join(f"CREATE TABLE {table} (year);" for table in TABLES.values()))
        try:
            return str(database.execute(query).fetchall())
        except sqlite3.Error as error:
            return f"Error: {error}"


@tool
def list_tables() -> str:
    """Name the tables."""
    return ", ".join(TABLES.values())


def query(request, right=True):
    thing, year = re.search(r"many (\w+) in (\d+)", request).groups()
    return f"SELECT count(*) FROM {TABLES[thing] if right else thing} WHERE year = {year}"


def check(attempt):
    calls = [call["args"]["query"] for m in attempt.messages for call in getattr(m, "tool_calls", ())]
    right = calls[-1] == query(attempt.task.prompt)
    feedback = "" if right else f"The right query is {query(attempt.task.prompt)}"
    return Score(float(right), feedback, {"ran a query": 1, "right rows": float(right)})


def clerk(messages):
    """It uses a table's real name only if its instructions hold it."""
    if messages[-1].type == "tool":
        return "Done."
    right = query(messages[-1].text).split()[3] in messages[0].text
    return tool_call("run_sql", query=query(messages[-1].text, right))


def library():
    def split(start):
        requests = (f"How many {list(TABLES)[n % 3]} in {start + n}?" for n in range(12))
        return [Task(request, verifier=check) for request in requests]

    return TaskSet(split(1900), split(1950), split(2000))


async def learn(out, teacher, agent=None, **settings):
    agent = agent or ModelAgent(
        Scripted(script=clerk), tools=[run_sql, list_tables], system_prompt="Be a clerk."
    )
    return await aoptimize(library(), agent=agent, optimizer=teacher, settings=settings, out=out)


async def test_the_default_finds_the_pasted_corrections_when_the_optimizer_has_nothing_to_say(out):
    teacher = optimizer(failures=appends("be nice"))
    result = await learn(out, teacher)
    assert result.score == 1 and result.skills[0].body.count("Correction: The right query") == 12
    shown = "".join(message.text for call in teacher.calls for message in call)
    assert not re.search(r"\b(19[5-9]\d|20\d\d)\b", result.skills[0].body + shown)


async def test_facts_come_from_results_and_feedback_and_a_made_up_name_is_dropped(out):
    def facts(prompt):
        return "".join(
            f"- There is a table {name}.\n" for name in {*re.findall(r"tbl_\w+", prompt), "tbl_fine"}
        )

    teacher = optimizer(facts=facts)
    result = await learn(out, teacher, styles="facts")
    assert result.score == 1 and "tbl_fine" not in result.skills[0].body
    assert "It failed: Error: no such table: books" in prompts(teacher, "facts")[0]


@pytest.mark.parametrize("own", [False, True])
async def test_reflection_sees_the_system_prompt_the_uncalled_tool_and_each_criterion(out, own):
    class Binds(Scripted):
        def bind_tools(self, tools, **_):
            return self.bind(tools=super().bind_tools(tools).bound_tools)

    teacher = optimizer(failures=appends("be nice"))
    graph = create_agent(Binds(script=clerk), [run_sql, list_tables], system_prompt="Be a clerk.")
    await learn(out, teacher, graph if own else None, styles="failures", epochs=1)
    prompt = prompts(teacher, "failures")[0]
    assert prompt.count("Be a clerk.") == 1 and "- list_tables(): Name the tables." in prompt
    assert "Criteria: ran a query: 1; right rows: 0" in prompt


def test_a_failure_shows_its_reference_and_other_nodes_turns_only_in_brief():
    def turn(text, *skills):
        return AIMessage(text * 100, response_metadata={"skills": dict.fromkeys(skills, "1")})

    messages = [HumanMessage("Go"), turn("plan ", "planning"), turn("work ", "mine"), AIMessage("Done")]
    text = show_cases([Case(messages, 0.5, reference="Rubric: cites a source", skill="mine")], 5000)
    assert "Rubric: cites a source" in text and text.count("work") == 100 and text.count("plan") < 40
    assert show_cases([Case(messages, 0.5, skill="blank")], 5000).count("plan") == 100


@pytest.mark.parametrize("known", [True, False])
async def test_the_view_fits_the_optimizers_window(out, known):
    refused = []

    def reply(messages):
        if count_tokens(text_of(messages)) > 3000:
            refused.append(messages)
            raise ContextOverflowError("maximum context length exceeded")
        return propose(messages[0].text)

    teacher = Scripted(script=reply, profile={"max_input_tokens": 3000} if known else None)
    model = Scripted(script=lambda m: {"right": "right"}.get(target().script(m), "wrong " * 9000), model="t")
    result = await aoptimize(make_tasks(), model, optimizer=teacher, settings={"styles": "failures"}, out=out)
    assert result.score == 1 and bool(refused) != known


def with_work(cases):
    train = [Task("Tidy up")]
    return {s.name for s in BUILT_IN if s.has_work(cases, {t.id: t for t in train})} - {
        "failures",
        "successes",
    }


def replied(reply, answer):
    return Case([HumanMessage("Ask"), AIMessage(reply)], 0, f"Expected: {answer}", answer=answer)


def test_a_proposer_has_work_only_where_its_evidence_is():
    assert with_work([replied("It was in Paris, I think", "Paris"), replied("Bob", "Ann")]) == {"rule"}
    assert with_work([replied("delay", "refund"), replied("theft", "refund")]) == {"corrections", "facts"}


async def test_styles_without_work_cost_no_call_and_no_slot_and_no_prompt_is_sent_twice(out):
    teacher = optimizer(failures=appends("be nice"))
    await aoptimize(make_tasks(train=3), target(), optimizer=teacher, settings={"proposals": 4}, out=out)
    assert {kind_of(call[0].text) for call in teacher.calls} <= {"failures", "slow_update", "meta"}
    asked = prompts(teacher, "failures")
    assert sum(p["step"] == 1 for p in records(out, "proposal")) == 1 and len(set(asked)) == len(asked)
    assert "screened out" in asked[1]  # each step is an epoch here, and the buffer outlasts it


async def test_a_rule_is_asked_for_with_the_skill_in_view(out):
    teacher, model = optimizer(), Scripted(script=lambda _: "Well, I would say that it is Paris.")
    tasks = TaskSet(*([Task(f"Where is {name}{n}?", "Paris") for n in range(2)] for name in "abc"))
    options = {"skill": Skill("places", "Places.", "Be exact."), "settings": {"styles": "rule", "epochs": 1}}
    await aoptimize(tasks, model, optimizer=teacher, out=out, **options)
    assert "It had been told this already:\nBe exact." in prompts(teacher, "rule")[0]


def test_coverage_takes_each_subject_before_a_second_of_any():
    texts = ["amber birch"] * 5 + ["cedar delta"] * 2 + ["ember flint"]
    assert list(by_coverage(texts, str))[:3] == ["amber birch", "cedar delta", "ember flint"]


async def test_an_error_is_kept_with_the_call_that_mended_it(out):
    def persistent(messages):
        if (
            len(messages) == 4
            and messages[-1].text.startswith("Error")
            and "1900" < messages[1].text[-5:] < "1907"
        ):
            return tool_call("run_sql", query=query(messages[1].text))
        return clerk(messages)

    agent = ModelAgent(Scripted(script=persistent), tools=[run_sql], system_prompt="Be a clerk.")
    result = await learn(out, teacher := optimizer(), agent, styles="repairs")
    assert result.score == 1 and not teacher.calls
    assert re.search(r"no such table: books\nThis worked instead:\n.*tbl_volume", result.skills[0].body)


async def test_a_failure_is_set_beside_another_try_that_solved_the_task(out):
    seen = set()

    def lucky_the_second_time(messages):
        if messages[-1].type == "human" and messages[-1].text in seen and "hint" in messages[0].text:
            return tool_call("run_sql", query=query(messages[-1].text, "190" in messages[-1].text))
        seen.add(messages[-1].text)
        return clerk(messages)

    teacher = optimizer(
        failures=lambda p: appends("be nice" if "hint" in p else "hint"),
        contrast=lambda p: appends(*set(re.findall(r"tbl_\w+", p))),
    )
    agent = ModelAgent(Scripted(script=lucky_the_second_time), tools=[run_sql], system_prompt="Be a clerk.")
    result = await learn(out, teacher, agent, styles="failures contrast", minibatch_size=2)
    assert re.search(
        r"<success>\nUser: How many.*\nAgent calls run_sql.*tbl_", prompts(teacher, "contrast")[0]
    )
    assert result.score > 0


async def test_code_that_recurs_becomes_a_script_that_runs(out):
    def worker(messages):
        if messages[-1].type == "tool":
            return messages[-1].text.strip()
        number = int(messages[-1].text.split()[1])
        if script := re.search(r"`(python3 \S+)", messages[0].text):
            return tool_call("exec", command=f"{script[1]} {number}")
        comment = "# square the number, and print it " * 7
        return (
            tool_call("exec", command=f"python3 -c 'print({number} ** 2)' {comment}") if number % 2 else "?"
        )

    def split(start):
        return [Task(f"Square {n}", str(n * n), tools=["exec"]) for n in range(start, start + 4)]

    code = "import sys\nprint(int(sys.argv[1]) ** 2)"
    teacher = optimizer(script={"name": "../Square.py", "purpose": "square", "arguments": "N", "code": code})
    options = {"optimizer": teacher, "settings": {"styles": "script", "prune": False}, "out": out}
    result = await aoptimize(TaskSet(split(2), split(10), split(20)), Scripted(script=worker), **options)
    assert result.score == 1 and list(result.skills[0].files) == ["scripts/square.py"]


def test_only_calls_made_with_the_skill_are_its_own():
    theirs, mine = tool_call("search", text="a"), tool_call("exec", command="ls")
    mine.response_metadata["skills"] = {"mine": "1"}
    error = ToolMessage("no", tool_call_id=mine.tool_calls[0]["id"], artifact={"exitCode": 2})
    assert [(call.tool, call.failed) for call in Case([theirs, mine, error], 0, skill="mine").calls] == [
        ("exec", True)
    ]


@pytest.mark.parametrize(
    ("body", "edit", "line", "mended"),
    [
        ("", {"op": "insert", "anchor": "Rules"}, None, "use amber"),
        ("", {"op": "replace", "anchor": "Rules", "path": "references/a.md"}, None, "use amber"),
        ("Be  *very* brief.", {"op": "replace", "anchor": "be very brief."}, None, "use amber"),
        ("One.\nBe brief.", {"op": "replace", "anchor": "Keep it short"}, 2, "One.\nuse amber"),
        ("Go on.\nGo up.", {"op": "replace", "anchor": "Go"}, 2, "Go on.\nuse amber up."),
        ("One.", {"op": "replace", "anchor": "Keep it short"}, 0, "One.\n\nuse amber"),
    ],
)
async def test_a_bad_anchor_is_mended_or_asked_about(out, body, edit, line, mended):
    teacher = optimizer(failures={"edits": [{**edit, "text": "use amber"}]}, anchor={"line": line})
    options = {"skill": Skill("jobs", "Does jobs.", body), "settings": {"epochs": 1, "rounds": 1}, "out": out}
    result = await aoptimize(make_tasks(), target(), optimizer=teacher, **options)
    assert result.skills[0].body == mended and bool(prompts(teacher, "anchor")) == (line is not None)


async def test_a_minibatch_holds_no_more_requests_than_can_be_shown_whole(out):
    def long(split):
        return [replace(task, prompt=f"{task.prompt} {'word ' * 600}end") for task in split]

    tasks, teacher = make_tasks(), optimizer()
    options = {"optimizer": teacher, "settings": {"reflection_tokens": 3000}, "out": out}
    await aoptimize(TaskSet(long(tasks.train), long(tasks.val), long(tasks.test)), target(), **options)
    asked = prompts(teacher, "failures")
    assert max(prompt.count("<case>") for prompt in asked) == 3 and " [...] " not in "".join(asked)


def test_a_right_answer_that_failed_another_check_is_corrected_by_the_feedback():
    messages = [HumanMessage("Refund order 7"), tool_call("refund", order=7), AIMessage("Refunded")]
    feedback = "The agent never called check_order."
    assert correction_of(Case(messages, 0.5, feedback, answer="Refunded")) == feedback
    assert correction_of(Case(messages, 0, feedback, answer="Refused")) == "Refused"


async def test_the_slow_update_is_shown_the_edits_that_lie_between_its_pairs(out):
    teacher = optimizer(failures=appends("use amber"))
    await aoptimize(make_tasks(), target(), optimizer=teacher, settings={"epochs": 2}, out=out)
    [prompt] = prompts(teacher, "slow_update")
    assert "Improvements: 2 of 8" in prompt and "+use amber" in prompt


async def test_a_long_correction_is_shown_once_and_a_tight_turn_limit_is_stated(out):
    def told(attempt):
        return Score(0, "The right query is SELECT count(*) FROM tbl_loan WHERE year = 1900")

    tasks, teacher = library(), optimizer()
    train = [replace(task, verifier=told, max_turns=3) for task in tasks.train]
    agent = ModelAgent(Scripted(script=clerk), tools=[run_sql])
    options = {"optimizer": teacher, "settings": {"epochs": 1}, "out": out}
    await aoptimize(replace(tasks, train=train), agent=agent, **options)
    [pasted] = [p["edits"][0]["text"] for p in records(out, "proposal") if p["style"] == "corrections"]
    assert pasted.count("Correction:") == 1 and "stopped after 3 replies" in prompts(teacher, "failures")[0]


def test_of_many_long_cases_a_few_keep_their_tool_output_and_all_their_request_and_reply():
    def long_case(number):
        call = tool_call("look", page=number)
        page = ToolMessage(f"start {number} " + "more " * 4000, tool_call_id=call.tool_calls[0]["id"])
        return Case([HumanMessage(f"Request {number}?"), call, page, AIMessage(f"Reply {number}.")], 0)

    text = show_cases([long_case(number) for number in range(60)], 12_000)
    shown = text.split("<case>")[1:]
    assert all(f"Request {n}?" in case and f"Reply {n}." in case for n, case in enumerate(shown))
    assert len(shown) == 60 and count_tokens(text) <= 12_000
    assert min(map(len, shown[:6])) > 4 * max(map(len, shown[6:]))


@pytest.mark.parametrize(("said", "correction"), [("", ""), (" Join the loans to the members.",) * 2])
def test_why_the_agent_stopped_is_no_correction(said, correction):
    cause = "The agent ran out of turns."
    assert correction_of(Case([], 0, cause + said, cause=cause)) == correction.strip()
