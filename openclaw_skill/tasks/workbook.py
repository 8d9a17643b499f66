"""The cells of an xlsx workbook, as the text that was typed into them."""

import datetime
import re
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from openclaw_skill.tasks.tables import Lines, Uncalculated

# What a number format shows around the digits: currencies, colours, padding and thousands separators.
_DECORATION = re.compile(r'"[^"]*"|\[[^]]*\]|[_*\\].|[#,$€£¥ ]|;.*')
_DIGITS = re.compile(r"(0+)(?:\.(0+))?(%?)")


def sheet_lines(path: Path) -> dict[str, Lines]:
    """Each sheet's rows that hold something, by the sheet's title."""
    sheets = _load(path, results=False)
    has_formulas = any(cell.data_type == "f" for sheet in sheets for cell in sheet._cells.values())
    calculated = _load(path, results=True) if has_formulas else sheets
    return {sheet.title: _lines(sheet, results) for sheet, results in zip(sheets, calculated, strict=True)}


def _load(path: Path, *, results: bool) -> list[Any]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of what saving it would lose
        return openpyxl.load_workbook(path, data_only=results).worksheets


def _lines(sheet: Any, results: Any) -> Lines:
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    # `iter_rows` would make up every cell as far as the last formatted one, which can be billions.
    for (row, column), cell in sheet._cells.items():
        if text := _result(results.cell(row, column)) if cell.data_type == "f" else _as_typed(cell):
            rows[row][column] = text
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
