"""The runner's own cost, against a simulated model: start-up, throughput, memory, disk and resume.

python benchmarks/scale.py startup | throughput | size [--rollouts N] [--cli]
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from openclaw_skill import Task, evaluate

CLI = [sys.executable, "-m", "openclaw_skill"]


class InstantModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "simulated"

    def _generate(self, *_: object, **__: object) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage("7"))])

    async def _agenerate(self, *_: object, **__: object) -> ChatResult:
        return self._generate()


instant = InstantModel()


def questions(count: int) -> list[Task]:
    passage = "The survey counted birds along the river through the spring. " * 8
    return [Task(f"{passage}\n\nQuestion {n}: how many?", str(n % 10), id=str(n)) for n in range(count)]


def serve(listener: socket.socket, latency: float) -> None:
    """An OpenAI-compatible server that answers 7 after `latency` seconds."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "7"}}
    usage = {"prompt_tokens": 120, "completion_tokens": 1, "total_tokens": 121}
    body = json.dumps({"data": [{"id": "m"}], "model": "m", "choices": [choice], "usage": usage}).encode()
    reply = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )

    async def talk(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                if length := re.search(rb"(?i)content-length: (\d+)", head):
                    await reader.readexactly(int(length[1]))
                    await asyncio.sleep(latency)
                writer.write(reply)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def main() -> None:
        await (await asyncio.start_server(talk, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(main())


@contextmanager
def simulated_server(latency: float) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=serve, args=(listener, latency))
        server.start()
        try:
            yield f"m@http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            server.terminate()


def measured(command: list[str]) -> dict[str, float]:
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    printed = child.stdout.read()
    _, status, resources = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    figures = {"seconds": round(time.perf_counter() - started, 3), "peak_mb": resources.ru_maxrss // 1024}
    figures["cpu_seconds"] = round(resources.ru_utime + resources.ru_stime, 2)
    return figures | (json.loads(printed) if printed.startswith("{") else {})


def startup() -> object:
    commands = {"import": [sys.executable, "-c", "import openclaw_skill"], "--help": [*CLI, "--help"]}
    runs = {name: [measured(command) for _ in range(5)] for name, command in commands.items()}
    return {name: min(five, key=lambda run: run["cpu_seconds"]) for name, five in runs.items()}


def throughput() -> object:
    concurrency, waves = 256, 40
    with simulated_server(latency=1) as spec, tempfile.TemporaryDirectory() as out:
        evaluate(questions(1), spec, out=f"{out}/warm")
        tasks = questions(concurrency * waves)
        started, cpu = time.perf_counter(), time.process_time()
        evaluate(tasks, spec, concurrency=concurrency, out=out)
        return {
            "share_of_ideal": round(waves / (time.perf_counter() - started), 3),
            "cpu_ms_per_rollout": round(1000 * (time.process_time() - cpu) / len(tasks), 2),
        }


def eval_command(rollouts: int, file: Path) -> list[str]:
    rows = ({"id": t.id, "question": t.prompt, "answer": t.answers[0]} for t in questions(rollouts))
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return [*CLI, "eval", str(file), "--agent", f"{__file__}:instant", "--concurrency", "256", "--reuse"]


def size(rollouts: int, by_cli: bool) -> object:
    """`seconds` is a whole process: imports, making the tasks, and the run. Of five resumes, the median."""
    with tempfile.TemporaryDirectory() as folder:
        script, out = [sys.executable, __file__, "one-run", "--rollouts", str(rollouts)], Path(folder, "run")
        command = eval_command(rollouts, Path(folder, "tasks.jsonl")) if by_cli else script
        first, *resumes = (measured([*command, "--out", str(out)]) for _ in range(6))
        resumes.sort(key=lambda run: run["seconds"])
        disk = sum(path.stat().st_size for path in out.iterdir()) // 10**6
        spread = resumes[0]["seconds"], resumes[-1]["seconds"]
        return {"rollouts": rollouts, "run": first, "disk_mb": disk, "resume": resumes[2], "spread": spread}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["startup", "throughput", "size", "one-run"])
    parser.add_argument("--rollouts", type=int, default=10_000)
    parser.add_argument("--cli", action="store_true", help="the command on a JSONL file, not a script")
    parser.add_argument("--out")
    arguments = parser.parse_args()
    if arguments.what == "one-run":
        tasks, started = questions(arguments.rollouts), time.perf_counter()
        evaluate(tasks, instant, concurrency=256, out=arguments.out, reuse=True)
        print(json.dumps({"evaluate_seconds": round(time.perf_counter() - started, 2)}))
    else:
        runs = {"startup": startup, "throughput": throughput}
        runs["size"] = lambda: size(arguments.rollouts, arguments.cli)
        print(json.dumps(runs[arguments.what]()))
