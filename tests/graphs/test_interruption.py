"""Ctrl-C, as a real signal, and the progress that a person sees."""

import asyncio
import os
import pty
import signal
import subprocess
import sys
import threading
import traceback

import nbformat
import pytest
from nbclient import NotebookClient

from openclaw_skill import StopReason, bridge, evaluate, learn, load_skills, optimize
from openclaw_skill.rollouts import Observer
from openclaw_skill.skills.provenance import shaping_tasks
from tests.support import learnable
from tests.support.models import Scripted, text_of
from tests.support.server import ModelServer, request_text

PAPER = {"preset": "paper", "settings": {"batch_size": 8}}  # it goes on after the first accepted update


@pytest.fixture
def tasks(tmp_path):
    return learnable.write_tasks(tmp_path / "tasks.csv")


@pytest.fixture(autouse=True)
def default_handler():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


class Presser(Observer):
    """Its model presses Ctrl-C in its first call after an update is accepted, and never answers that call."""

    def __init__(self, armed=False):
        self.armed, self.calls_before = armed, None
        self.model = Scripted(script=self._reply)

    def recorded(self, kind, record_id, data):
        self.armed = self.armed or data.get("decision") == "accepted"

    async def _reply(self, messages):
        if self.armed and self.calls_before is None:
            self.calls_before, main = len(self.model.calls), threading.main_thread().ident
            while not _is_waiting(sys._current_frames()[main]):
                await asyncio.sleep(0.01)
            signal.pthread_kill(main, signal.SIGINT)
            await asyncio.Event().wait()
        return learnable.reply(text_of(messages))


def _is_waiting(frame):
    return any(
        at.filename == bridge.__file__ and at.line == "wait([finished])"
        for at in traceback.extract_stack(frame)
    )


def test_with_no_terminal_the_best_so_far_is_exported_as_unproven_and_the_run_resumes(tasks, out):
    presser = Presser()
    with pytest.raises(KeyboardInterrupt):
        optimize(tasks, presser.model, **PAPER, observers=[presser], out=out)
    (skill,) = load_skills(out / "unproven")
    assert "just the word" in skill.body and shaping_tasks([skill]) and not (out / "skills").exists()
    result = optimize(tasks, presser.model, **PAPER, out=out)
    assert (result.verdict, result.tries, result.stop_reason) == ("improved", 1, StopReason.LAST_EPOCH)
    assert not list((out / "unproven").glob("*/SKILL.md"))


def test_it_can_finish_with_the_final_test(tasks, out):
    presser = Presser()
    result = optimize(tasks, presser.model, **PAPER, observers=[presser], on_interrupt="test", out=out)
    assert (result.verdict, result.errors, result.stop_reason) == ("improved", 0, StopReason.INTERRUPTED)


@pytest.mark.parametrize("command", [evaluate, optimize, learn])
def test_with_nothing_learned_there_is_nothing_to_test(tasks, out, command):
    with pytest.raises(KeyboardInterrupt):
        command(tasks, Presser(armed=True).model, on_interrupt="test", out=out)
    assert not (out / "unproven").exists()


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)
    return seen


@pytest.mark.parametrize(("answer", "status"), [(b"\n", 0), (b"n\n", 130)])
def test_a_terminal_shows_progress_and_is_asked(tasks, out, answer, status):
    (terminal, inside), stopped = pty.openpty(), threading.Event()

    def reply(request):
        text = request_text(request)
        if "just the word" in text and "Reply as {" in text:  # the optimizer reads the accepted skill
            stopped.wait(120)
        return learnable.reply(text)

    with ModelServer(reply) as server:
        command = [sys.executable, "-m", "openclaw_skill", "optimize", tasks, "--model", server.spec()]
        with subprocess.Popen(
            [*command, "--preset", "paper", "--set", "batch_size=8", "--out", out, "--json"],
            stdin=inside,
            stderr=inside,
            stdout=subprocess.PIPE,
            env={**os.environ, "TERM": "xterm"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            os.close(inside)
            seen = read_until(terminal, b"accepted")
            process.send_signal(signal.SIGINT)
            seen += read_until(terminal, b"[Y/n]")
            stopped.set()
            os.write(terminal, answer)
            with pytest.raises(OSError):  # the command has closed its terminal
                read_until(terminal, b"\0")
            printed = process.stdout.read()
    os.close(terminal)
    assert (process.returncode, b" rollouts" in seen) == (status, True)
    assert (b'"verdict": "improved"' in printed) == (status == 0)


def test_python_is_silent_where_nobody_watches_unless_asked(tasks, out, capsys):
    optimize(tasks, learnable.learner(), out=out)
    assert capsys.readouterr() == ("", "")
    optimize(tasks, learnable.learner(), out=out, progress=True)
    printed, logged = capsys.readouterr()
    assert printed == "" and "Final test" in logged and "\x1b" not in logged


def test_a_notebook_shows_progress_in_one_output(tasks, out, tmp_path):
    code = (
        "from openclaw_skill import optimize\nfrom tests.support.learnable import learner\n"
        f"result = optimize({str(tasks)!r}, learner(), out={str(out)!r})"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    NotebookClient(notebook, startup_timeout=300).execute(env=environment)
    (shown,) = [output for output in notebook.cells[0].outputs if output.output_type == "display_data"]
    *steps, count = shown.data["text/plain"].splitlines()
    finished, requested = count.removesuffix(" rollouts").split("/")
    assert steps[-1].startswith("improved") and finished == requested
