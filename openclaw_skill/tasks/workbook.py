"""The cells of an xlsx workbook, as the text that was typed into them."""

import datetime
import re
import warnings
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape

from openclaw_skill.tasks.cells import Lines, Uncalculated

# What a number format shows around the digits: currencies, colours, padding and thousands separators.
_DECORATION = re.compile(r'"[^"]*"|\[[^]]*\]|[_*\\].|[#,$€£¥ ]|;.*')
_DIGITS = re.compile(r"(0+)(?:\.(0+))?(%?)")


def sheet_lines(path: Path) -> dict[str, Lines]:
    """Each sheet's rows that hold something, by the sheet's title."""
    # Only a whole workbook has the formulas and merged cells. Only a streamed one can list its cells
    # without making up every empty one as far as the last that is formatted, which can be billions.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # of what saving it would lose
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as streamed,
    ):
        sheets = zip(openpyxl.load_workbook(path).worksheets, streamed.worksheets, strict=True)
        return {sheet.title: _lines(sheet, results) for sheet, results in sheets}


def _lines(sheet: Any, results: Any) -> Lines:
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    results.reset_dimensions()  # some programs state a wrong size
    for result in (cell for row in results.iter_rows() for cell in row if isinstance(cell, ReadOnlyCell)):
        cell = sheet.cell(result.row, result.column)
        if text := _result(result) if cell.data_type == "f" else _as_typed(cell):
            rows[cell.row][cell.column] = text
    for area in sheet.merged_cells.ranges:  # a cell that is merged downwards stands for each of its rows
        if text := rows[area.min_row].get(area.min_col, ""):
            for row in range(area.min_row + 1, area.max_row + 1):
                if rows.get(row):
                    rows[row][area.min_col] = text
    return [
        (number, [cells.get(column, "") for column in range(1, max(cells) + 1)])
        for number, cells in sorted(rows.items())
        if cells
    ]


def _result(cell: Any) -> str:
    if cell.data_type == "e":
        return Uncalculated(f"the formula in {cell.coordinate} gives {cell.value}")
    if cell.value is None and cell.data_type != "str":
        return Uncalculated(f"the formula in {cell.coordinate} has no result: save the workbook in Excel")
    return _as_typed(cell)


def _as_typed(cell: Any) -> str:
    """What was typed into a cell that the spreadsheet may then have stored as a number or date."""
    value = cell.value
    if value is None or isinstance(value, str):
        return unescape(value or "").replace("\r\n", "\n")
    style = _DECORATION.sub("", cell.number_format).lower()
    if isinstance(value, datetime.datetime | datetime.time):
        text = str(value).removesuffix(" 00:00:00")
        text = text if "s" in style else text.removesuffix(":00")
        return text.removeprefix("0") if style.startswith("h:") else text
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if digits := _DIGITS.fullmatch(style):
        shown, decimals = value * 100 if digits[3] else value, len(digits[2] or "")
        if abs(round(shown, decimals) - shown) < 1e-9:
            return f"{shown:0{len(digits[1])}.{decimals}f}{digits[3]}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"
