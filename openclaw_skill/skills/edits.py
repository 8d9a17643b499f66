"""Edits to a skill's text and files. One that cannot be applied exactly is skipped, with the reason."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from openclaw_skill.skills.line_ends import plain_line_ends, with_line_ends_of
from openclaw_skill.skills.skill import DOCUMENT, Skill

APPLIED = "applied"
SLOW_START, SLOW_END = "<!-- SLOW_UPDATE_START -->", "<!-- SLOW_UPDATE_END -->"
MAX_BODY_BYTES = 200_000  # leaves room for front matter under the limit of agents' loaders
_SLOW_FIELD = re.compile(f"{SLOW_START}.*?{SLOW_END}", re.DOTALL)
_NEW_FILE = re.compile(r"(references|scripts)/[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")

PatchOp = Literal["append", "insert", "replace", "delete"]


@dataclass(frozen=True)
class Edit:
    """`insert` adds text after the anchor's line. `rewrite` replaces the body but for the slow-update
    field, and only `guide` writes that field."""

    op: Literal[PatchOp, "rewrite", "guide"]
    text: str = ""
    anchor: str = ""
    path: str = DOCUMENT


@dataclass(frozen=True)
class EditReport:
    edit: Edit
    status: str  # APPLIED, or why not
    diff: str = ""


class _Refused(Exception):
    pass


def apply_edits(
    skill: Skill, edits: Iterable[Edit], max_bytes: int = MAX_BODY_BYTES
) -> tuple[Skill, list[EditReport]]:
    """Apply each edit to the result of the last. None may grow the body past `max_bytes`."""
    reports = []
    for edit in edits:
        try:
            edited = _apply(skill, edit)
            if edited.content == skill.content:
                raise _Refused("it changes nothing")
            if _size(edited) > max(_size(skill), min(max_bytes, MAX_BODY_BYTES)):
                raise _Refused("the skill would be over its size limit")
        except _Refused as refusal:
            reports.append(EditReport(edit, str(refusal)))
        except UnicodeError:
            reports.append(EditReport(edit, "only UTF-8 text can be edited"))
        else:
            reports.append(EditReport(edit, APPLIED, diff(skill, edited)))
            skill = edited
    return skill, reports


def slow_field(body: str) -> str:
    """The protected field with its markers, or nothing."""
    return match[0] if (match := _SLOW_FIELD.search(body)) else ""


def without_slow_field(body: str) -> str:
    return _SLOW_FIELD.sub("", body, count=1).strip("\n")


def diff(old: Skill, new: Skill) -> str:
    """A unified diff of the body and of each file that differs."""
    before, after = ({DOCUMENT: s.body.encode(errors="replace"), **s.files} for s in (old, new))
    lines: list[str] = []
    for path in sorted(before.keys() | after.keys()):
        if before.get(path) != after.get(path):
            a, b = (side.get(path, b"").decode(errors="replace").splitlines() for side in (before, after))
            lines += difflib.unified_diff(a, b, path, path, lineterm="", n=2)
    return "\n".join(lines)


def _size(skill: Skill) -> int:
    return len(skill.body.encode())


def _apply(skill: Skill, edit: Edit) -> Skill:
    if edit.op != "delete" and not edit.text.strip():
        raise _Refused("it has no text")
    if edit.path != DOCUMENT:
        return _edit_file(skill, edit)
    body, field = skill.body, slow_field(skill.body)
    if SLOW_START in edit.text or SLOW_END in edit.text:
        raise _Refused("it holds a marker of the protected field")
    if edit.op == "guide":
        guidance = f"{SLOW_START}\n{edit.text.strip()}\n{SLOW_END}"
        return replace(skill, body=body.replace(field, guidance) if field else _joined(body, guidance))
    if edit.op == "rewrite":
        body = _joined(edit.text, field)
    elif edit.op == "append" and body.endswith(field):
        body = _joined(_patched(body.removesuffix(field), edit), field)
    else:
        body = _patched(body, edit)
    edited = replace(skill, body=body)
    # Checked on the result, so that no overlap or joining of pieces can get round it.
    if _protected(edited.body) != _protected(skill.body):
        raise _Refused("it touches the protected field")
    return edited


def _protected(body: str) -> tuple[str, int, int]:
    return slow_field(body), body.count(SLOW_START), body.count(SLOW_END)


def _edit_file(skill: Skill, edit: Edit) -> Skill:
    path, executable = edit.path, skill.executable
    if path not in skill.files:
        clashes = any(other.startswith(f"{path}/") or path.startswith(f"{other}/") for other in skill.files)
        if edit.op != "append" or clashes or not _NEW_FILE.fullmatch(path):
            raise _Refused("there is no such file, and only an append to references/ or scripts/ makes one")
        executable |= {path} if path.startswith("scripts/") else set()
    old = skill.files.get(path, b"").decode()
    # An optimizer writes its anchors with plain line ends.
    text = _patched(plain_line_ends(old), edit) + ("\n" if edit.op == "append" else "")
    data = with_line_ends_of(old, plain_line_ends(text)).encode()
    edited = replace(skill, files={**skill.files, path: data}, executable=executable)
    if path not in edited.files or edited.manual_only != skill.manual_only:
        raise _Refused("only the skill's author may change that")
    return edited


def _patched(text: str, edit: Edit) -> str:
    if edit.op == "append":
        if f"\n{edit.text.strip()}\n" in f"\n{text}\n":
            raise _Refused("the text is already there")
        return _joined(text, edit.text)
    start = text.find(edit.anchor) if edit.anchor.strip() else -1
    if start < 0:
        raise _Refused("its anchor was not found")
    if text.find(edit.anchor, start + 1) >= 0:
        raise _Refused("its anchor matches more than once")
    end = start + len(edit.anchor)
    if edit.op == "insert":
        line_end = f"{text}\n".index("\n", end - 1)
        return text[:line_end] + "\n" + edit.text.strip("\n") + text[line_end:]
    if edit.op == "replace":
        return text[:start] + edit.text + text[end:]
    before, after = text[:start], text[end:]
    if before.endswith("\n\n") and after.startswith("\n\n"):  # a whole paragraph leaves no gap
        after = after[2:]
    return before + after


def _joined(first: str, second: str) -> str:
    return "\n\n".join(filter(None, [first.rstrip(), second.strip("\n")]))
