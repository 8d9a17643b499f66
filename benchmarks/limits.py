"""CPU time to turn down input that is past a stated limit, and what the user is told.

python -m benchmarks.limits
"""

import os
import resource
import tempfile
import time
import zipfile
from contextlib import chdir
from pathlib import Path

import openpyxl

from openclaw_skill import Skill, load_skills, load_tasks
from openclaw_skill.errors import InputError


def written(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def sparse(name, size):
    os.truncate(written(name, "question,answer\n"), size)
    return name


def swollen_workbook():
    openpyxl.Workbook().save("tasks.xlsx")
    with (
        zipfile.ZipFile("tasks.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/sharedStrings2.xml", "w") as part,
    ):
        for _ in range(1001):
            part.write(bytes(10**6))
    return "tasks.xlsx"


def heavy_skill():
    written("heavy/SKILL.md", "---\nname: heavy\ndescription: Has a large file.\n---\nRead the data.\n")
    sparse("heavy/data.csv", 5 * 10**9)
    return "heavy"


def cases():
    for suffix in ("csv", "jsonl", "json"):
        yield f"A .{suffix} file of 5 GB", load_tasks, sparse(f"large.{suffix}", 5 * 10**9)
    yield "A workbook that unpacks to over 1 GB", load_tasks, swollen_workbook()
    nested = "[" * 100_000 + "]" * 100_000
    yield "100,000 levels of nesting", load_tasks, written("deep.jsonl", f'{{"question": {nested}}}')
    late = "A title\n" * 31 + "question,answer\n" + "Say 7,7\n" * 100_000
    yield "31 rows above the header of 100,000", load_tasks, written("late.csv", late)
    yield "A skill's name of a million letters", lambda name: Skill(name, "Any.", "Any."), "a" * 10**6
    yield "A skill with a file of 5 GB", load_skills, heavy_skill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for title, read, source in cases():
            started, outcome = time.process_time(), "loaded"
            try:
                read(source)
            except InputError as error:
                outcome = f"refused in {len(str(error)):,} characters: {str(error)[:100]}"
            print(f"| {title} | {1000 * (time.process_time() - started):.0f} ms | {outcome} |", flush=True)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")
