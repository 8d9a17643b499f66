"""What the optimizer is shown. Each view has a bounded size, and none holds a selection or test task."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from openclaw_skill.graphs.method import Job
from openclaw_skill.graphs.running import prompt
from openclaw_skill.graphs.skillopt.cases import Evidence
from openclaw_skill.graphs.skillopt.state import Proposal, Update
from openclaw_skill.rollouts import Json
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import DOCUMENT
from openclaw_skill.tasks.transcript import count_tokens, render_transcript, shorten

_FILE_CHARACTERS = 12_000
_FILES_TOKENS = 8000
_HISTORY_TOKENS = 1200
_EDIT_CHARACTERS = 240


def fill(name: str, /, **values: object) -> str:
    return prompt(__package__, name, **values)


def show_skill(skill: Skill) -> str:
    """The body, then the text files that fit, with those that the body names first."""
    parts = [f'<file path="{DOCUMENT}">\n{skill.body}\n</file>']
    paths = sorted(skill.files, key=lambda path: (path not in skill.body, path))
    texts = (
        (path, skill.files[path].decode(errors="replace")) for path in paths if b"\0" not in skill.files[path]
    )
    files = (f'<file path="{path}">\n{shorten(text, _FILE_CHARACTERS)}\n</file>' for path, text in texts)
    return "\n\n".join([*parts, *within(files, _FILES_TOKENS)])


def show_cases(cases: Sequence[Evidence], max_tokens: int) -> str:
    each = max_tokens // max(1, len(cases))
    return "\n\n".join(f"<case>\n{_show_case(case, each)}\n</case>" for case in cases)


def _show_case(case: Evidence, max_tokens: int) -> str:
    verdict = f"Score: {case.score:g}. {shorten(case.feedback, max_tokens)}".strip()
    return f"{render_transcript(case.messages, max_tokens - count_tokens(verdict) - 6)}\n{verdict}"


def show_edit(edit: Json) -> str:
    fields = {
        name: edit[name] for name in ("op", "text", "anchor", "path") if edit[name] not in ("", DOCUMENT)
    }
    return json.dumps(fields, ensure_ascii=False)


def show_history(job: Job[Any], names: Sequence[str]) -> str:
    """Recorded proposals or updates with what became of them. The oldest go first if not all fit."""
    records = (job.recorded(Proposal, name) or job.recorded(Update, name) for name in reversed(names))
    entries = (_show_record(record) for record in records if record and record.edits)
    return "\n".join(reversed(within(entries, _HISTORY_TOKENS)))


def _show_record(record: Proposal | Update) -> str:
    edits = "; ".join(shorten(show_edit(edit), _EDIT_CHARACTERS) for edit in record.edits)
    if isinstance(record, Update):
        return shorten(f"- {record.decision}: {record.reason} {edits}", 2000)
    aim = f" Aimed at: {shorten(record.analysis, _EDIT_CHARACTERS)}" if record.analysis else ""
    return shorten(f"- {record.outcome}: {record.reason}{aim} {edits}", 2000)


def show_memo(memo: str) -> str:
    return section("Your notes from earlier epochs:", memo)


def section(title: str, text: str) -> str:
    return f"\n{title}\n{text}\n" if text else ""


def within(texts: Iterable[str], max_tokens: int) -> list[str]:
    """The first texts, as many as fit."""
    kept = []
    for text in texts:
        if (max_tokens := max_tokens - count_tokens(text)) < 0:
            break
        kept.append(text)
    return kept
