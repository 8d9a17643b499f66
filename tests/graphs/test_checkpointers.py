"""A run that stops half way goes on from its checkpoint, on real SQLite and Postgres."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from openclaw_skill import FatalError, aoptimize
from openclaw_skill.rollouts import Observer
from tests.support.learnable import learner, reply, write_tasks
from tests.support.models import text_of
from tests.support.usage import work_done


@contextmanager
def postgres():
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--auth=trust", "--username=test", "--no-sync")
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-c listen_addresses= -c fsync=off -k {folder}")
        try:
            yield f"postgresql://test@/postgres?host={folder}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgres"])
def connect(request, tmp_path):
    if request.param == "sqlite":
        yield lambda: AsyncSqliteSaver.from_conn_string(str(tmp_path / "checkpoints.sqlite"))
    else:
        with postgres() as address:
            yield lambda: AsyncPostgresSaver.from_conn_string(address)


class Log(Observer):
    def __init__(self):
        self.lines = []

    def said(self, text):
        self.lines.append(text)


async def test_resume(connect, tmp_path, out):
    tasks, unbroken_model = write_tasks(tmp_path / "tasks.csv"), learner()
    unbroken = await aoptimize(tasks, unbroken_model, out=tmp_path / "unbroken", concurrency=1)

    answered = []

    def fail_once_half_way(messages):
        if len(model.calls) == 40:
            raise FatalError("the credit ran out")
        answered.append(messages)
        return reply(text_of(messages))

    model, log = learner().model_copy(update={"script": fail_once_half_way}), Log()
    async with connect() as saver:
        await saver.setup()
        with pytest.raises(FatalError, match="credit"):
            await aoptimize(tasks, model, out=out, concurrency=1, checkpointer=saver)
    async with connect() as saver:
        resumed = await aoptimize(tasks, model, out=out, concurrency=1, checkpointer=saver, observers=[log])

    assert not any(line.startswith("Step 1 ") for line in log.lines), "it replayed from the start"
    assert (resumed.skills, resumed.score, resumed.verdict) == (unbroken.skills, 1, "improved")
    assert work_done(resumed.usage) == work_done(unbroken.usage) and resumed.usage["reused"] > 0
    assert len(answered) == len(unbroken_model.calls)
