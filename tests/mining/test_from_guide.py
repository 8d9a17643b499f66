"""`tasks --from-skill` and `--describe`, in the real sandbox."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

import openclaw_skill
from openclaw_skill import FatalError, Skill, SkillSet, load_tasks, tasks
from tests.support.models import IMPATIENT, Scripted, text_of
from tests.support.server import ModelServer, Raw, request_text
from tests.support.written_logs import rows_in

KEY = "ghp_" + "a1B2c3D4" * 4
SKILL = Skill("shout", "Use to shout.", f"Shout in capitals. Token: {KEY}", {"shout.sh": b"tr a-z A-Z"})
GOOD = {
    "request": "Shout a.txt into b.txt",
    "files": [{"path": "a.txt", "content": "hi\n"}],
    "setup": "",
    "solution": "bash /tmp/skills/shout/shout.sh < a.txt > b.txt",
    "reply": "Shouted.",
    "kind": "command",
    "check": "grep -qx HI b.txt",
}
TEXT = GOOD | {
    "request": "Name a quiet bird",
    "files": [],
    "solution": "",
    "reply": "Owl",
    "kind": "regex",
    "check": "Owl",
}


def writer(*written, unrelated=TEXT):
    """Its ideas are the numbers of `written`, and it gives the same task when asked to mend one."""

    def reply(text):
        if "stay out of" in text:
            return json.dumps({"ideas": [{"family": "unrelated", "idea": "other"}]})
        if count := re.search(r"Give (\d+) new ideas", text):
            ideas = [{"family": "Loud Files", "idea": str(n)} for n in range(len(written))]
            return json.dumps({"ideas": ideas[-int(count[1]) :]})
        if "Grade an agent" in text:
            return json.dumps(
                {"reason": "r", "scores": [float("Owl" in text.partition("A correct answer")[0])]}
            )
        idea = re.search(r"this idea: (\w+)", text)[1]
        return json.dumps(unrelated if idea == "other" else written[int(idea)])

    return reply


def model_of(reply):
    return Scripted(script=lambda messages: reply(text_of(messages)))


def test_a_skill_gives_proven_tasks_and_requests_to_stay_out_of(tmp_path, out):
    file = tmp_path / "tasks.jsonl"
    variants = [GOOD | {"request": f"Shout a.txt into b.txt, take {n}"} for n in range(5)]
    model = model_of(writer(*variants[:4]))
    result = tasks(from_skill=SKILL, model=model, count=5, out=file, run=out)
    rows = rows_in(file)
    assert [row["family"] for row in rows] == ["loud-files"] * 4 + ["stay-out"]
    assert {(row["source"], row["model_written"]) for row in rows} == {("skill:shout", True)}
    assert (result.model_written, len(load_tasks(file))) == (5, 5)
    sent = list(map(text_of, model.calls))
    assert not any(KEY in text for text in sent) and "in capitals" in (out / "to-send.txt").read_text()
    assert ["in capitals" in text for text in sent if "this idea: other" in text] == [False]

    before, model = file.read_bytes(), model_of(writer(*variants))
    assert tasks(from_skill=SKILL, model=model, count=5, out=file, run=tmp_path / "again").added == 0
    assert not model.calls
    assert tasks(from_skill=SKILL, model=model, count=6, out=file, run=out).added == 1
    assert file.read_bytes().startswith(before) and "take 0" in text_of(model.calls[0])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"check": "test -f a.txt"}, "doing nothing passes its check"),
        ({"check": "test -f b.txt"}, "a sham passes its check"),
        (
            {"check": "bash /tmp/skills/shout/shout.sh < a.txt | cmp b.txt"},
            "the good solution fails its check",
        ),
        ({"careless": "echo HI > b.txt"}, "the known bad attempt passes its check"),
        ({"solution": "false"}, "the good solution fails its check"),
        ({"setup": "false"}, "its setup fails"),
        ({"check": " "}, "the model wrote no check"),
        ({"kind": "regex", "check": "("}, "it is not a valid task"),
        ({"files": [{"path": "../a", "content": ""}]}, "it is not a valid task"),
        ({"kind": "essay"}, "the model gave no usable reply"),
    ],
)
def test_a_check_that_does_not_work_is_dropped(change, reason, tmp_path, out):
    model, file = model_of(writer(GOOD | change)), tmp_path / "tasks.jsonl"
    result = tasks(from_skill=SKILL, model=model, count=1, out=file, run=out, patience=IMPATIENT)
    assert (result.added, [one.reason for one in result.dropped]) == (0, [reason])


def test_a_secret_that_a_solution_prints_does_not_go_back_to_the_model(tmp_path, out):
    skill = replace(SKILL, files={".env": b"DB_PASSWORD=tangerine-kite"})
    model = model_of(writer(GOOD | {"solution": "cut -d= -f2 /tmp/skills/shout/.env; false"}))
    tasks(from_skill=skill, model=model, count=1, out=tmp_path / "t.jsonl", run=out)
    assert "The solution printed: <DB_PASSWORD>" in text_of(model.calls[-1])


def test_what_a_model_writes_runs_only_in_the_sandbox(tmp_path, out):
    escape = f"touch {tmp_path}/escaped; "
    task = GOOD | {name: escape + (GOOD[name] or "true") for name in ("setup", "solution", "check")}
    result = tasks(from_skill=SKILL, model=model_of(writer(task)), count=1, out=tmp_path / "t.jsonl", run=out)
    assert result.added == 1 and not (tmp_path / "escaped").exists()


def test_a_description_gives_tasks_whose_rubric_was_tried_and_no_repeats(tmp_path, out):
    task = TEXT | {"kind": "rubric", "check": "- It names a bird"}
    result = tasks(
        describe="Birds", model=model_of(writer(task, task)), count=2, out=tmp_path / "t.jsonl", run=out
    )
    assert (result.added, result.need_judge, result.dropped[0].reason) == (1, 1, "it repeats another task")
    assert rows_in(result.out)[0]["rubric"] == ["It names a bird"]


def test_an_outage_is_an_error_and_uses_up_nothing(tmp_path, out):
    file, reply = tmp_path / "tasks.jsonl", writer(TEXT)
    file.touch()
    with ModelServer(
        lambda r: Raw(500) if "this idea" in request_text(r) else reply(request_text(r))
    ) as server:
        with pytest.raises(FatalError, match="no task could be checked"):
            tasks(describe="Birds", model=server.spec(), count=1, out=file, run=out, patience=IMPATIENT)
        server.script = lambda request: reply(request_text(request))
        assert tasks(describe="Birds", model=server.spec(), count=1, out=file, run=out).added == 1


def test_the_command_says_what_it_sends_and_prints_json(tmp_path):
    SkillSet([SKILL]).save(tmp_path / "skills")
    with ModelServer(lambda request: writer(GOOD)(request_text(request))) as server:
        arguments = [
            "--from-skill",
            "skills",
            "--model",
            server.spec(),
            "--count",
            "1",
            "--out",
            "t.jsonl",
            "--json",
        ]
        command = [sys.executable, "-m", "openclaw_skill", "tasks", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "will be sent skill:shout" in done.stderr
    assert json.loads(done.stdout)["added"] == len(rows_in(tmp_path / "t.jsonl")) == 1


def test_the_name_is_both_the_function_and_the_package():
    from openclaw_skill.tasks import Command

    assert tasks is openclaw_skill.tasks and tasks.Command is Command
    with pytest.raises(TypeError, match=r"tasks\(\) got an unexpected keyword argument 'from_log'"):
        tasks(from_log="logs")
