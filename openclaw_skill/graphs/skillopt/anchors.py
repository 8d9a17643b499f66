"""Edits whose anchors miss. Each is mended if that is plain, or else asked about, and never just lost."""

import re
from collections.abc import Sequence
from dataclasses import replace

from openclaw_skill.graphs.skillopt.context import SkillOptJob, ask
from openclaw_skill.graphs.skillopt.replies import Line
from openclaw_skill.graphs.skillopt.views import fit
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import DOCUMENT, Edit, apply_edits, without_slow_field

_FILE_TOKENS = 4000


async def with_anchors_mended(job: SkillOptJob, skill: Skill, edits: Sequence[Edit]) -> list[Edit]:
    mended = []
    for edit in edits:
        mended.append(await _mended(job, skill, edit) if edit.op in ("insert", "replace", "delete") else edit)
        skill, _ = apply_edits(skill, mended[-1:])
    return mended


async def _mended(job: SkillOptJob, skill: Skill, edit: Edit) -> Edit:
    if edit.path not in skill.files:
        edit = replace(edit, path=DOCUMENT)
    file = skill.files.get(edit.path)
    text = without_slow_field(skill.body) if file is None else file.decode(errors="replace")
    if edit.anchor.strip() and text.count(edit.anchor) == 1:
        return edit
    words = re.findall(r"\w+", edit.anchor)
    ending = r"[.!?]?" if edit.anchor.rstrip().endswith((".", "!", "?")) else ""
    pattern = r"\b" + r"\W+".join(words) + rf"\b{ending}"
    if words and len(found := re.findall(pattern, text, re.IGNORECASE)) == 1:
        return replace(edit, anchor=found[0])
    # Where new text goes matters little, but a replacement that is only added would contradict the old.
    if words and edit.op != "insert" and (lines := [line for line in text.splitlines() if line.strip()]):
        numbered = "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))
        reply = await ask(job, "anchor", Line, lines=fit(numbered, _FILE_TOKENS), anchor=edit.anchor)
        if reply and 1 <= reply.line <= len(lines) and text.count(line := lines[reply.line - 1]) == 1:
            whole = line.replace(edit.anchor, edit.text if edit.op == "replace" else "", 1)
            is_part = edit.anchor in line and whole.strip()
            return Edit("replace", whole, line, edit.path) if is_part else replace(edit, anchor=line)
    return edit if edit.op == "delete" else Edit("append", edit.text, path=edit.path)
