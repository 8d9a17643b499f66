"""`tasks --from-logs` from end to end, in the real sandbox."""

import json
from functools import partial

import pytest

from openclaw_skill import InputError, evaluate, load_tasks, tasks
from openclaw_skill.rollouts import RunStore
from tests.support.models import Scripted, text_of, tool_call
from tests.support.written_logs import ROOT, bash, edit, read, rows_in, write, write_log

CSV = "name,total\nbob,20\nann,13\n"
ESSAY = "Customers adored our splendid autumn range, which vanished within days from every shelf we had.\n"


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "tasks.jsonl"


@pytest.fixture
def mine(logs, file, out):
    return partial(tasks, from_logs=logs, out=file, run=out)


@pytest.fixture
def score(file, tmp_path):
    """Of an attempt that runs one command, at the first task."""

    def attempt(command, reply="Done."):
        def script(messages):
            return tool_call("exec", command=command) if command and messages[-1].type == "human" else reply

        first = next(iter(load_tasks(file)))
        return evaluate([first], Scripted(script=script), out=tmp_path / "eval").score

    return attempt


def branch(logs, number, words="fix login"):
    name = f"{number}-{words.replace(' ', '-')}"
    request = f"Name a branch for ticket {number}: {words}"
    return write_log(logs, f"b{number}", (request, name), ("No, ours start with ops/", f"ops/{name}"))


def reasons(result):
    return [one.reason for one in result.dropped]


def test_a_correction_becomes_a_check_that_other_good_work_passes(logs, file, mine, score, tmp_path):
    old, entry = "# Changes\n", "- Repaired the login timeout"
    write_log(
        logs,
        "s",
        (
            "Note the login timeout fix in NEWS.md",
            read("NEWS.md", old),
            write("NEWS.md", f"{old}{entry}\n"),
            "Noted.",
        ),
        ("Entries always start with [OPS]", edit("NEWS.md", "- Rep", "- [OPS] Rep"), "Fixed."),
        ("Thanks, perfect!", "You are welcome."),
    )
    result = mine()
    (row,) = rows_in(file)
    assert (result.added, result.usage["calls"], result.passed_over) == (1, 0, {})
    assert (row["source"], row["model_written"], row["files"]) == ("claude-code:s#1", False, {"NEWS.md": old})
    assert row["split"] in ("train", "val", "test") and row["family"] == "note-login-timeout"
    assert score("echo '* [OPS] The login timeout is mended' >> NEWS.md") == 1
    assert score("echo '- [OPS]' >> NEWS.md") == score(f"echo '{entry}' >> NEWS.md") == 0
    with RunStore(tmp_path / "eval") as store:
        failures = [rollout.feedback for rollout in store.rollouts() if not rollout.score]
    assert failures and all(text.startswith("Entries always start with [OPS]") for text in failures)


def test_a_computed_file_is_compared_whole_and_the_agents_script_is_not(logs, file, mine, score):
    script = "import sys\nprint(*sorted(open('a.csv').read().split()[1:]), sep='\\n')\n"
    write_log(
        logs,
        "s",
        (
            "Sort the rows of a.csv, without the header",
            bash(f"cat {ROOT}/a.csv", CSV),
            write("helper.py", script),
            bash("python2 helper.py > out/sorted.csv", "python2: command not found", failed=True),
            bash("python3 helper.py > out/sorted.csv"),
            bash("git status", "On branch main"),
            bash("cat out/sorted.csv", "ann,13\nbob,20"),
            "Sorted.",
        ),
    )
    mine()
    (row,) = rows_in(file)
    assert row["files"] == {"a.csv": CSV} and row["question"].endswith("Save the result as out/sorted.csv.")
    assert "python2: command not found" in row["correction"] and "/home/ada" not in file.read_text()
    assert (score("sed 1d a.csv | sort > out/sorted.csv"), score("sed 1d a.csv > out/sorted.csv")) == (1, 0)


def test_a_test_that_failed_and_then_passed_is_the_check(logs, file, mine, score):
    test = "from price import net\nassert net(10) == 8\n"
    turn = (
        "Make the test pass",
        bash("python3 test_price.py", "AssertionError", failed=True),
        read("test_price.py", test),
        read("price.py", "def net(x):\n    return x\n"),
        edit("price.py", "return x", "return x - 2"),
        bash("python3 test_price.py"),
        "It passes.",
    )
    write_log(logs, "s", turn)
    mine()
    assert rows_in(file)[0]["check"] == "python3 test_price.py"
    assert (score("echo 'net = lambda x: x * 0.8' > price.py"), score("echo > test_price.py")) == (1, 0)


def test_a_recurring_question_is_checked_by_what_the_agent_found_out(logs, file, mine, score):
    for name in "ab":
        reply = f"The largest total in {name}.csv is 20, which belongs to bob."
        write_log(logs, name, (f"What is the largest total in {name}.csv?", read(f"{name}.csv", CSV), reply))
    write_log(logs, "c", ("Tell me a joke", "No."))
    result = mine()
    assert (result.added, result.passed_over) == (2, {"asked once, and went smoothly": 1})
    assert [score("", reply) for reply in ("It is 20.", "It is 13.", "It is 200.")] == [1, 0, 0]


def test_a_correction_of_where_a_file_goes_is_not_given_away(logs, file, mine, score):
    first = (
        "Save a copy of a.csv",
        bash("cat a.csv", CSV),
        bash("cp a.csv x; cat x > a.bak; rm x"),
        "Saved.",
    )
    write_log(logs, "s", first, ("Copies must go in old/", bash("mkdir old; mv a.bak old/"), "Moved."))
    mine()
    assert rows_in(file)[0]["question"] == "Save a copy of a.csv"
    assert (score("mkdir old; cp a.csv old/a.bak"), score("cp a.csv a.bak")) == (1, 0)


def test_what_cannot_be_proven_is_dropped_with_its_reason(logs, file, mine):
    again = "No, that is wrong"
    write_log(logs, "a", ("Deploy", bash("./ship > log"), "Ok."), (again, bash("./ship -f > log"), "Ok."))
    write_log(logs, "b", ("Count the orders", "12"), (again, bash("wc -l db/*", "4071 total"), "4071"))
    write_log(logs, "c", ("Say the weather", "Sun."), (again, ("WebSearch", {}, "Rain", False), "Rain."))
    write_log(logs, "d", ("Name a colour", "Red"), (again, "Red"))
    write_log(logs, "e", ("Name a fruit", "Fig"), (again, None))
    write_log(logs, "f", ("Double 4", "8"), ("Actually, make that 5", "10"))
    result = mine()
    assert {one.request: one.reason for one in result.dropped} == {
        "Deploy": "its work cannot be done again from the log",
        "Count the orders": "it draws on files that the log does not hold",
        "Say the weather": "it needs tools that a sandbox lacks",
        "Name a colour": "the known bad attempt passes its check",
    }
    assert result.passed_over == {"never finished": 1, "the user changed the request": 1}
    assert "dropped 1: it needs tools" in str(result) and not file.exists()


def test_a_second_run_adds_only_what_is_new_and_keeps_edits_and_splits(logs, file, mine):
    for number in (11, 12, 13):
        branch(logs, number)
    assert mine().added == 3
    before = file.read_bytes()
    assert (mine().added, file.read_bytes()) == (0, before)
    edited, kept, _ = rows_in(file)
    edited |= {"split": "test", "answer": "mine", "family": "branches"}
    kept |= {"family": "branches"}
    file.write_text(text := f"{json.dumps(edited)}\r\n{json.dumps(kept)}", newline="")
    branch(logs, 14, "add export")
    result = mine()
    assert (result.added, result.total, result.passed_over) == (1, 3, {"already made into a task": 3})
    assert file.read_bytes().startswith(text.encode())
    assert [row["family"] for row in rows_in(file)] == ["branches"] * 3 and len(load_tasks(file)) == 3
    file.unlink()
    assert mine(count=3).passed_over == {"left for a later run, or a higher count": 1}


def test_a_hand_written_file_without_splits_still_loads(logs, file, mine):
    file.write_text('{"question": "Why?", "answer": "Because"}\n')
    branch(logs, 11)
    mine()
    assert len(load_tasks(file).unsplit) == 2


def test_a_forked_conversation_gives_one_task(logs, mine):
    (logs / "fork.jsonl").write_bytes(branch(logs, 11).read_bytes())
    assert mine().added == 1


def essay(logs, request="Sum up the season in notes.md", *calls):
    first = (request, *calls, write("notes.md", "Sales were fine.\n"), "Written.")
    write_log(logs, "essay", first, ("No, be far more upbeat", write("notes.md", ESSAY), "Rewritten."))


def writer(*checks, fair=True):
    replies = [json.dumps({"reason": "r", "fair": fair, "kind": "command", "check": one}) for one in checks]
    return Scripted(script=lambda messages: replies[len(messages) // 2])


def test_the_model_is_asked_only_where_no_check_can_be_drafted_and_may_mend_its_check(logs, file, mine):
    branch(logs, 11)
    essay(logs)
    model = writer("test -s notes.md", "grep -qE 'ador|splendid' notes.md")
    assert mine(model=model).model_written == 1
    assert {row["source"]: row["model_written"] for row in rows_in(file)} == {
        "claude-code:b11#1": False,
        "claude-code:essay#1": True,
    }
    first, second = map(text_of, model.calls)
    assert ESSAY in first and "branch" not in first and "bad attempt passes" in second


def test_nothing_is_sent_that_was_not_shown_and_approved(logs, file, mine):
    essay(logs)
    model, shown = writer("", fair=False), []
    assert reasons(mine(model=model, approve=shown.append)) == ["only a model could write its check"]
    assert not model.calls and "Model scripted will be sent scrubbed requests" in shown[0]
    assert reasons(mine(model=model, approve=lambda _: True)) == ["the model found no fair task in it"]
    assert [text_of(call) in shown[0] for call in model.calls] == [True]


def test_planted_secrets_reach_neither_the_model_nor_any_file(logs, file, mine, out):
    key, password, other = "sk-proj-" + "a1B2c3D4" * 4, "tangerine-kite", "mauve77otter"
    private = [key, password, other, "ada@lovelace.example", "4111 1111 1111 1111"]
    write_log(logs, "elsewhere", ("Show the settings", bash("cat .env", f"DB_PASSWORD={other}"), "Here."))
    listing = f"api_key: {key}\npassword: '{password}'\n{private[3]}\n{private[4]}\n"
    essay(logs, f"Log in with {other} or {password}, then write notes.md", read("keys.yml", listing))
    turn = (f"List {private[3]} in to.txt", bash(f"echo {private[3]} > to.txt"), "Listed.")
    write_log(logs, "mail", turn, ("No, add a semicolon", bash(f"echo '{private[3]};' > to.txt"), "Added."))
    model = writer("grep -q splendid notes.md")
    result = mine(model=model)
    assert result.added == 2 and "REDACTED_EMAIL_1" in file.read_text()
    texts = [*map(text_of, model.calls), json.dumps(result.to_json()), file.read_text()]
    texts += [path.read_bytes().decode(errors="replace") for path in out.rglob("*") if path.is_file()]
    assert [secret for secret in private if any(secret in text for text in texts)] == []


def test_what_was_proven_before_the_budget_ran_out_is_saved(logs, mine):
    branch(logs, 11)
    essay(logs)
    result = mine(model=writer("test -s notes.md", "grep -q splendid notes.md"), max_tokens=10)
    assert (result.added, reasons(result)) == (1, ["the budget of tokens is spent"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"describe": "x"}, "one source"),
        ({"from_logs": None}, "one source"),
        ({"out": "tasks.csv"}, "ends in .jsonl"),
        ({"count": 0}, "at least 1"),
        ({"network": True}, "never run again with the network"),
        ({"from_logs": None, "describe": "Sums"}, "give a model"),
    ],
)
def test_bad_arguments_are_refused(mine, arguments, message):
    with pytest.raises(InputError, match=message):
        mine(**arguments)


def test_a_dry_run_sends_and_writes_nothing(logs, file, mine, out):
    essay(logs)
    model = writer()
    assert "1 of 1 interactions would be replayed" in str(mine(model=model, dry_run=True))
    assert not (model.calls or file.exists() or out.exists())


@pytest.mark.parametrize(
    ("correction", "check"),
    [
        ("No, reply with just: ops/7-fix it", {"answer": "ops/7-fix it"}),
        ("No, it should be ops/7-fix.", {"regex": r"(?<!\w[-./])\bops/7-fix\b(?![-./]\w)"}),
        ("No, it should be shorter, with the ticket number first", None),
        ("No, it should be `ops/<ticket>`", None),
    ],
)
def test_a_user_who_gave_up_accepted_only_what_they_spelled_out(correction, check, logs, file, mine):
    parrot = "You are right, it should be shorter, and have the ticket number first, as you say."
    write_log(logs, "s", ("Name a branch for ticket 7", "fix"), (correction, parrot))
    assert mine().added == bool(check)
    assert not check or rows_in(file)[0].items() >= check.items()


def test_what_was_dropped_does_not_hold_up_the_next_run(logs, file, mine):
    file.touch()
    for name in "abcd":
        write_log(logs, name, (f"Look up {name}", "?"), ("No", ("WebSearch", {}, "", False), "!"))
    for fruit in ("figs", "plums"):
        write_log(logs, fruit, (f"Say the colour of ripe {fruit}", "Purple"))
    assert [mine(count=1).added for _ in range(2)] == [0, 1]


def test_files_that_an_editor_saved_with_a_byte_order_mark_are_understood(logs, file, mine):
    branch(logs, 1), branch(logs, 2, "dark theme")
    file.write_text("", "utf-8-sig")
    assert mine().added == 2
    seen = file.with_name("tasks.jsonl.seen")
    seen.write_text(seen.read_text(), "utf-8-sig")
    file.write_text(file.read_text("utf-8-sig").splitlines()[1])
    assert mine().added == 0


def test_a_row_that_a_person_wrote_for_an_environment_is_left_alone(logs, file, mine):
    own = {"split": "test", "question": "Pay me.", "environment": {"coins": 3}, "final_state": {"coins": 0}}
    file.write_text(json.dumps(own))
    branch(logs, 1)
    assert mine().added == 1 and rows_in(file)[0] == own


@pytest.mark.parametrize(("reply", "passes"), [("Use ops/7.", 1), ("ops/7-fix", 0), ("dev/ops/7", 0)])
def test_a_dictated_reply_does_not_pass_as_part_of_a_longer_name(logs, mine, score, reply, passes):
    write_log(logs, "s", ("Name a branch for ticket 7", "fix-7"), ("No, it should be: ops/7", "ops/7"))
    mine()
    assert score("", reply) == passes
