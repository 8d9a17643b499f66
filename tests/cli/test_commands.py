"""The real command, in its own process, against a scripted server."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from openclaw_skill import optimize
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import load_skills
from tests.support import learnable
from tests.support.server import ModelServer, Raw, request_text
from tests.support.usage import work_done

CLI = [sys.executable, "-m", "openclaw_skill"]


def cli(*arguments):
    return subprocess.run([*CLI, *map(str, arguments)], capture_output=True, text=True, check=False)


def echo(request):
    return request_text(request).split()[-1]


@pytest.fixture
def tasks(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text("question,answer\n" + "".join(f"Say {n},{n if n % 4 else -1}\n" for n in range(20)))
    return path


def test_eval_prints_one_json_object_and_an_error_is_null(tasks, out):
    with ModelServer(lambda request: Raw(500) if echo(request) == "0" else echo(request)) as server:
        done = cli("eval", tasks, "--model", server.spec(), "--out", out, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["scored"], result["errors"]) == (0, 19, 1)
    assert result["score"] == pytest.approx(15 / 19)
    assert [(task["id"], task["score"], task["details"]) for task in result["tasks"][:2]] == [
        ("1", None, {}),
        ("2", 1, {"exact_match": 1}),
    ]
    assert "Task 1 is unscored" in done.stderr


def test_a_command_that_an_outage_starved_prints_what_it_has_and_fails(tasks, out):
    with ModelServer(lambda request: echo(request) if len(server.requests) <= 10 else Raw(503)) as server:
        arguments = ["eval", tasks, "--model", server.spec(), "--out", out, "--concurrency", 20]
        done = cli(*arguments)
        assert done.returncode == 1 and "outages left 1" in done.stderr
        assert done.stdout.startswith("incomplete: ") and " unscored, so " in done.stdout
        server.script = echo
        done = cli(*arguments, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["score"], result["scored"]) == (0, 0.75, 20)
    assert result["usage"]["reused"] > 0


def test_a_401_stops_the_run_at_once(tasks, out):
    with ModelServer(lambda _: Raw(401)) as server:
        done = cli("eval", tasks, "--model", server.spec(), "--out", out, "--concurrency", 2)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "refused the credentials (401)" in done.stderr
    assert len(server.requests) <= 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--answer-column", "label"], "no 'label' column, only question, answer"),
        (["--optimizer", "nonsense"], "unknown model 'nonsense'"),
        (["--skill", "{folder}"], "save it as UTF-8"),
        (["--set", "epochs"], "NAME=VALUE"),
        (["--model", "other"], "takes one --model"),
        (["--skill", "{folder}", "--skill", "{folder}"], "takes one --skill"),
        (["--sandbox", "jail"], "jail"),
        (["--max-rollouts", "3"], "rollouts"),
    ],
)
def test_bad_input_gets_one_line_before_anything_is_spent(tasks, out, arguments, cause):
    (tasks.parent / "SKILL.md").write_bytes(b"Be br\xefef.")
    arguments = [argument.format(folder=tasks.parent) for argument in arguments]
    with ModelServer(echo) as server:
        done = cli("optimize", tasks, "--model", server.spec(), "--out", out, *arguments)
    assert (done.returncode, server.requests, len(done.stderr.splitlines())) == (2, [], 1)
    assert cause in done.stderr


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_repeats_only_the_calls_in_flight(tasks, out, stop, status):
    stuck, released = threading.Semaphore(0), threading.Event()

    def hang_after_ten(request):
        if int(echo(request)) >= 10:
            stuck.release()
            released.wait(120)
        return echo(request)

    with ModelServer(hang_after_ten) as server:
        arguments = ["eval", tasks, "--model", server.spec(), "--out", out, "--concurrency", "2", "--json"]
        with subprocess.Popen(
            [*CLI, *arguments],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            assert stuck.acquire(timeout=120)
            assert stuck.acquire(timeout=120)
            process.send_signal(stop)
            said = process.communicate()[1]
        assert b"Traceback" not in said and (b"run the same command" in said) == (stop == signal.SIGINT)
        assert process.returncode == status
        released.set()
        result = json.loads(cli(*arguments).stdout)
    assert (result["score"], result["usage"]["calls"], len(server.requests)) == (0.75, 20, 22)


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap provides the small disk")
def test_a_full_disk_is_named_and_what_was_stored_is_kept(tasks, tmp_path, out):
    small = tmp_path / "small"
    on_small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "400000", "--tmpfs", small]
    then_copy = ["sh", "-c", f'"$@"; status=$?; cp -r {small} {out}; exit $status', "sh"]
    with ModelServer(echo) as server:
        arguments = ["eval", tasks, "--model", server.spec(), "--concurrency", "1", "--json", "--out"]
        full = subprocess.run(
            [*on_small_disk, *then_copy, *CLI, *arguments, small], capture_output=True, check=False
        )
        assert (full.returncode, len(full.stderr.splitlines())) == (1, 1)
        assert b"disk is full" in full.stderr
        with RunStore(out) as store:
            assert 0 < len(list(store.rollouts())) < 20
        assert json.loads(cli(*arguments, out).stdout)["score"] == 0.75
    assert len(server.requests) <= 21


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap provides the read-only mount")
def test_a_read_only_run_folder_can_be_reported_and_exported(tmp_path, out):
    optimize(learnable.write_tasks(tmp_path / "words.csv"), learnable.learner(), out=out)
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", out, out, "--chdir", tmp_path, *CLI]
    page = subprocess.run([*read_only, "report", out], capture_output=True, text=True, check=True).stdout
    assert "improved" in (tmp_path / page.strip()).read_text()
    subprocess.run([*read_only, "export", out, "exported"], check=True)
    assert load_skills(tmp_path / "exported") == load_skills(out / "skills")


def test_help_and_import_load_nothing_heavy():
    program = (
        "import sys, openclaw_skill.cli.app\n"
        "assert not {'langchain_core', 'pydantic', 'rich'} & sys.modules.keys()\n"
        "from openclaw_skill import *\n"
        "assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program], env=os.environ, check=False).returncode == 0


@pytest.mark.parametrize("command", ["search", "learn"])
def test_a_killed_and_moved_run_with_a_fifth_of_calls_failing_equals_the_clean_run(tmp_path, command):
    faults = [Raw(500), Raw(429, headers={"Retry-After": "0.01"}), Raw(200, '{"choices": [{"mess')]
    tries, halfway = Counter(), threading.Event()

    def flaky(request):
        tries[call := json.dumps(request)] += 1
        if tries.total() > 20:
            halfway.set()
        chance = random.Random(f"{call} {tries[call]}")
        return chance.choice(faults) if chance.random() < 0.2 else learnable.reply(request_text(request))

    def outcome(folder):
        result = json.loads(cli(*arguments, tmp_path / folder).stdout)
        return result | {
            "out": None,
            "usage": work_done(result["usage"]),
            "skills": load_skills(result["skills"]),
        }

    with ModelServer(lambda request: learnable.reply(request_text(request)), models=("a", "b")) as server:
        tasks = learnable.write_tasks(tmp_path / "tasks.csv", range(12))
        arguments = [
            command,
            tasks,
            "--model",
            server.spec("a"),
            "--model",
            server.spec("b"),
            "--json",
            "--out",
        ]
        clean, server.script = outcome("clean"), flaky
        with subprocess.Popen([*CLI, *arguments, tmp_path / "killed"], stderr=subprocess.DEVNULL) as process:
            assert halfway.wait(120)
            process.kill()
        (tmp_path / "killed").rename(tmp_path / "moved, é?")
        assert outcome("moved, é?") == clean
    assert clean["skills"]
