"""SpreadsheetBench: write one script that edits a workbook. It must get every test case right."""

import asyncio
import datetime
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from openpyxl import Workbook, load_workbook
from openpyxl.utils import range_boundaries
from openpyxl.utils.datetime import to_excel

from examples.task_kinds.common import Row, load_rows, main
from openclaw_skill.errors import InputError
from openclaw_skill.tasks import Attempt, Score, Task, TaskSet

PROMPT = """{instruction}

The workbook is input.xlsx, and the answer belongs in {position}.
Write solution.py, which reads input.xlsx and saves the result as output.xlsx. It will also run on other \
workbooks with the same layout. Formulas are not calculated, so write values."""
# How the benchmark's releases name a case's workbook and its solved twin.
TWINS = {"input.xlsx": "answer.xlsx", "init.xlsx": "golden.xlsx", "initial.xlsx": "golden.xlsx"}
CELLS = r"""['"]?(?P<cells>[$A-Z]*\d+(?::[$A-Z\d]+)?|[$A-Z]+:[$A-Z]+)['"]?\s*(?:,\s*|$)"""
BARE_RANGE = re.compile(f"(?P<sheet>){CELLS}")
SHEET_RANGE = re.compile(f"(?P<sheet>[^!]+)!{CELLS}")  # a sheet's name may hold a comma


def comparable(value: object) -> object:
    """The benchmark's rules: numbers to 2 places, even as text; dates by day; times by minute."""
    if isinstance(value, datetime.datetime):
        return round(to_excel(value))
    if isinstance(value, datetime.time):
        return f"{value:%H:%M}"
    try:
        return f"{round(float(value), 2) + 0:.2f}" if isinstance(value, str | int | float) else value
    except ValueError:
        return value or None


def ranges(position: str) -> Iterator[tuple[str, str]]:
    """Each sheet's name, if given, and its cells. The published quotes are often misplaced."""
    rest = position.strip()
    while rest:
        if not (found := BARE_RANGE.match(rest) or SHEET_RANGE.match(rest)):
            raise InputError(f"{position!r} is not a list of cells or ranges")
        cells = re.sub(r"^([A-Z]+)(\d+):(?=\d)", r"\1\2:\1", found["cells"])  # BD2:308 is BD2:BD308
        yield found["sheet"].strip(" '\""), cells
        rest = rest[found.end() :]


def differences(given: Workbook, solved: Workbook, position: str, default_sheet: str) -> Iterator[str]:
    for name, cells in ranges(position):
        # Some rows list every sheet of the workbook as their `answer_sheet`.
        sheet = solved[name or (default_sheet if default_sheet in solved else solved.sheetnames[0])]
        if sheet.title not in given.sheetnames:
            yield f"there is no sheet {sheet.title}"
            continue
        own = given[sheet.title]
        left, top, right, bottom = range_boundaries(cells)  # A:C has no top or bottom
        for row in sheet.iter_rows(top, bottom or max(sheet.max_row, own.max_row), left, right):
            for cell in row:
                if comparable(value := own[cell.coordinate].value) != comparable(cell.value):
                    yield f"{sheet.title}!{cell.coordinate} is {value!r:.80}, not {cell.value!r:.80}"


@dataclass(frozen=True)
class Workbooks:
    """Runs the script on each case in a copy of the workspace. Solved workbooks never enter a sandbox."""

    cases: Sequence[tuple[bytes, bytes]]
    position: str
    sheet: str

    async def __call__(self, attempt: Attempt) -> Score:
        faults = [await self.fault(attempt, *case) for case in self.cases]
        feedback = "\n".join(f"Case {number}: {fault}" for number, fault in enumerate(faults, 1) if fault)
        return Score(float(not feedback), feedback, {"cases_passed": faults.count("") / len(faults)})

    async def fault(self, attempt: Attempt, start: bytes, solved: bytes) -> str:
        async with attempt.fork() as sandbox:
            await sandbox.write("input.xlsx", start)
            result = await sandbox.exec("rm -rf output.xlsx && python3 solution.py", timeout=120)
            try:
                output = await sandbox.read("output.xlsx")
            except OSError:
                return f"solution.py saved no output.xlsx. {result.stderr[-500:]}"
        return await asyncio.to_thread(self.compare, output, solved)

    def compare(self, output: bytes, solved: bytes) -> str:
        expected = load_workbook(io.BytesIO(solved), data_only=True)
        try:
            given = load_workbook(io.BytesIO(output), data_only=True)
        except Exception:  # the agent's failure, whichever of its parsers openpyxl trips in
            return "output.xlsx is not a workbook"
        return next(differences(given, expected, self.position, self.sheet), "")


def solved_twin(file: Path, start: str, solved: str) -> Path:
    """A folder with one case needs no matching names, and one published folder has a typo in them."""
    starts, twins = (list(file.parent.glob(f"*{ending}")) for ending in (start, solved))
    return (
        twins[0] if len(starts) == len(twins) == 1 else file.with_name(file.name.removesuffix(start) + solved)
    )


def to_task(row: Row, root: Path) -> Task:
    folder = root / row["spreadsheet_path"]
    cases = [
        (file.read_bytes(), solved_twin(file, start, solved).read_bytes())
        for start, solved in TWINS.items()
        for file in sorted(folder.glob(f"*{start}"))
    ]
    if not cases:
        raise InputError(f"{folder} holds no input workbook")
    position, sheet = row["answer_position"], row.get("answer_sheet") or ""
    if not list(ranges(position)):
        raise InputError("its answer_position is empty")
    where = f"{position} of sheet {sheet}" if sheet and "!" not in position else position
    return Task(
        PROMPT.format(instruction=row["instruction"], position=where),
        id=row["id"],
        family=row["instruction_type"],
        files={"input.xlsx": cases[0][0]},
        verifier=Workbooks(cases, position, sheet),
    )


def load(data: str | Path) -> TaskSet:
    return load_rows(data, to_task)


if __name__ == "__main__":
    main(load, __doc__)
