"""Requests that should and should not select a skill, and the CSV file that holds them."""

import csv
import io
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest
from openclaw_skill.skills import skill_name
from openclaw_skill.skills.words import words

Split = Literal["train", "test"]
SPLITS: tuple[Split, Split] = ("train", "test")


class Probe(BaseModel):
    """With neither `should` nor `should_not`, the request should select no skill."""

    request: str
    should: list[str] = []  # exactly these skills
    should_not: list[str] = []  # not these, and whether it selects others is left open
    split: Split = "train"
    source: str = ""  # who wrote it


def gist(request: str) -> str:
    """What rewordings that differ only in order, endings and filler words share."""
    return " ".join(sorted(set(words(request)))) or request.casefold()


def read_probes(path: Path, names: Collection[str]) -> list[Probe]:
    """A row with no split gets one by its own hash, so it keeps it when others are added."""
    try:
        rows = csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig")), restval="", strict=True)
        columns = rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        if not ({"request", "should"} <= set(columns) <= Probe.model_fields.keys()):
            raise InputError(
                f"{path} must be a CSV file with the columns request and should,"
                " and no others but should_not, split and source"
            )
        probes = [_probe(row, names, f"{path}, line {rows.line_num}") for row in rows if any(row.values())]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"cannot read {path} as CSV in UTF-8: {error}") from None
    if not probes:
        raise InputError(f"{path} holds no requests")
    trained = {gist(probe.request) for probe in probes if probe.split == "train"}
    # A copy of a train request is not held out, whatever its row says.
    return [p.model_copy(update={"split": "train"}) if gist(p.request) in trained else p for p in probes]


def save_probes(probes: Sequence[Probe], folder: Path) -> Path:
    """As requests.csv, or under the next free number if that holds others: a person may have edited it."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(Probe.model_fields)
    writer.writerows(
        (p.request, " ".join(p.should), " ".join(p.should_not), p.split, p.source) for p in probes
    )
    data = text.getvalue().encode(errors="replace")
    paths = (folder / (f"requests-{number}.csv" if number > 1 else "requests.csv") for number in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == data)
    path.write_bytes(data)
    return path


def _probe(row: dict[str, str], names: Collection[str], where: str) -> Probe:
    if None in row:
        raise InputError(f"{where} has too many cells: put a request that has a comma in double quotes")
    if not (request := row["request"].strip()):
        raise InputError(f"{where} has no request")
    should, should_not = (
        list(map(skill_name, row.get(column, "").replace(",", " ").split()))
        for column in ("should", "should_not")
    )
    for name in (*should, *should_not):
        if name not in names:
            raise InputError(f"{where} names {name}, which is none of the skills")
        if name in should and name in should_not:
            raise InputError(f"{where} both should and should not select {name}")
    split = row.get("split", "").strip().lower() or SPLITS[int(digest(gist(request)), 16) % 2]
    if split not in SPLITS:
        raise InputError(f"{where} has the split {split!r}: write train, test or nothing")
    return Probe(
        request=request, should=should, should_not=should_not, split=split, source=row.get("source", "")
    )
