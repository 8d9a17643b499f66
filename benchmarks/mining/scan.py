"""Time and memory of `tasks --from-logs` on 1 GB of logs.

    python -m benchmarks.mining.scan FOLDER [--megabytes N] [--one-file]

The logs are made up, in Claude Code's form. Every line is a message, and each request is different.
"""

import argparse
import itertools
import json
import random
import resource
import time
from collections import Counter
from pathlib import Path

from openclaw_skill import tasks
from openclaw_skill.mining.logs import read_logs
from openclaw_skill.mining.survey import LeadSurvey
from openclaw_skill.mining.task_file import TaskFile
from tests.support.written_logs import bash, edit, read, records

CODE = Path(json.__file__).with_name("decoder.py").read_text()
WORDS = sorted({word.lower() for word in CODE.split() if word.isalpha()})


def turns(draw):
    for number in range(12):
        path, text = f"src/part{number}.py", f"LIMIT = 1\n{CODE[: draw.randrange(1000, 12_000)]}"
        looks = [bash(f"grep -rn {word} src", CODE[: draw.randrange(2000)]) for word in draw.sample(WORDS, 4)]
        request = f"Raise the limit in {path}, {' '.join(draw.sample(WORDS, 8))}"
        yield request, *looks, read(path, text), edit(path, "LIMIT = 1", "LIMIT = 2"), "Raised."
        if draw.random() < 0.2:
            yield "No, limits are always floats", edit(path, "LIMIT = 2", "LIMIT = 2.0"), "Mended."


def write_logs(folder, megabytes, one_file):
    folder.mkdir(parents=True)
    draw, size = random.Random(0), 0
    for number in itertools.count():
        with (folder / f"{0 if one_file else number}.jsonl").open("a") as file:
            size += sum(file.write(f"{json.dumps(one)}\n") for one in records(str(number), turns(draw)))
        if size >= megabytes * 1e6:
            return


def measure(label, work):
    cpu, wall = time.process_time(), time.monotonic()
    result = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{label}: {time.process_time() - cpu:.0f} CPU s, {time.monotonic() - wall:.0f} s, {peak:.0f} MB")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--one-file", action="store_true")
    given = parser.parse_args()
    logs, file = given.folder / "logs", given.folder / "tasks.jsonl"
    write_logs(logs, given.megabytes, given.one_file)
    measure("scan", lambda: LeadSurvey().scan(read_logs(logs, Counter()), TaskFile(file)))
    print(measure("whole command", lambda: tasks(from_logs=logs, out=file, run=given.folder / "run")))
