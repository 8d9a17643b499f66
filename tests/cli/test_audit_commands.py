"""`audit` and `compare` as commands, in their own process, against a scripted server."""

import json
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from openclaw_skill import SkillSet
from tests.support.folders import GUITAR, PUPPY, reply, tasks_on
from tests.support.server import ModelServer, Raw, request_text

HOSTILE = "```\n# @team <img src=x> \x1b[2J ]]> |"


@pytest.fixture
def command(tmp_path):
    rows = [{"id": t.id + HOSTILE, "question": t.prompt, "answer": "yes"} for t in tasks_on("guitar")]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    SkillSet([GUITAR, PUPPY]).save(tmp_path / "harmful")
    SkillSet([replace(GUITAR, body="Use a tuner."), PUPPY]).save(tmp_path / "sound")

    def run(line, script=lambda request: reply(request_text(request))):
        with ModelServer(script) as server:
            arguments = [sys.executable, "-m", "openclaw_skill", *line.split(), "--model", server.spec()]
            return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def test_audit_prints_one_json_object(command):
    done = command("audit tasks.jsonl --skill harmful --json")
    guitar, puppy = json.loads(done.stdout)["skills"]
    assert done.returncode == 0 and {"name", "used", "tokens", "gain", "interval", "verdict"} <= guitar.keys()
    assert (guitar["verdict"], guitar["gain"], puppy["verdict"], puppy["gain"]) == (
        "hurts",
        -1,
        "unused",
        None,
    )


def test_a_worse_folder_fails_the_gate_and_its_reports_keep_text_as_text(command, tmp_path):
    reports = "--junit ci/junit.xml --markdown ci/comment.md"
    done = command(f"compare tasks.jsonl --skill harmful --against sound --fail-if unproven --json {reports}")
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"], result["skills"]) == (3, "worse", "harmful")
    assert {"baseline", "score", "interval", "tries", "failures", "stop_reason", "usage"} <= result.keys()
    failure = ElementTree.parse(tmp_path / "ci/junit.xml").find("testsuite[@failures='1']/testcase/failure")
    assert failure.get("message").startswith("worse: ") and "<img src=x>" in failure.text
    blocks = MarkdownIt().enable("table").parse((tmp_path / "ci/comment.md").read_text())
    assert [block.type for block in blocks if "@team" in block.content] == ["fence"]


def test_identical_folders_pass_the_gate(command, tmp_path):
    done = command("compare tasks.jsonl --skill sound --against sound --fail-if worse --junit junit.xml")
    assert (done.returncode, ElementTree.parse(tmp_path / "junit.xml").find(".//failure")) == (0, None)


def test_outages_fail_the_command_and_not_the_gate(command, tmp_path):
    def script(request):
        return Raw(500) if "Question 1" in request_text(request) else reply(request_text(request))

    done = command(
        "compare tasks.jsonl --skill sound --against harmful --fail-if unproven --junit j.xml", script
    )
    assert done.returncode == 1 and done.stdout.startswith("incomplete: ")
    assert ElementTree.parse(tmp_path / "j.xml").getroot().get("errors") == "1"
