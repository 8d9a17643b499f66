"""What the optimizer is shown. Each view has a bounded size, and none holds a selection or test task."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from openclaw_skill.agents.equipment import Equipment
from openclaw_skill.graphs.method import Job
from openclaw_skill.graphs.running import prompt
from openclaw_skill.graphs.skillopt.cases import Case
from openclaw_skill.graphs.skillopt.state import Proposal, Update
from openclaw_skill.rollouts import Json
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import DOCUMENT
from openclaw_skill.tasks.transcript import BYTES_PER_TOKEN, count_tokens, render_transcript, shorten

_FILE_CHARACTERS = 12_000
_FILES_TOKENS = 8000
_HISTORY_TOKENS = 800
MOST_UNSKIMMED = 12  # cases of a minibatch that all get the same room
_READ_CLOSELY = 6  # of a larger one; the others show how often their faults recur
_FEW_TURNS = 10  # a higher limit need not shape a skill
_EDIT_CHARACTERS = 240
_RESULT_CHARACTERS = 400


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


def show_cases(cases: Sequence[Case], max_tokens: int) -> str:
    """The agent's equipment once, then each case. Of many, the first few get half of the room to spare."""
    equipment = show_equipment(cases, max_tokens // 4)
    room = max_tokens - count_tokens(equipment)
    least = [needed_tokens(case, closely=False) for case in cases]
    if len(cases) <= MOST_UNSKIMMED or (spare := room - sum(least)) < 0:
        return "\n\n".join(filter(None, [equipment, *_sharing(cases, room)]))
    first = _sharing(cases[:_READ_CLOSELY], sum(least[:_READ_CLOSELY]) + spare // 2)
    rest = _sharing(cases[_READ_CLOSELY:], room - sum(count_tokens(text) + 1 for text in first))
    return "\n\n".join(filter(None, [equipment, *first, *rest]))


def _sharing(cases: Sequence[Case], room: int) -> list[str]:
    """Room that a short case leaves goes to the longer ones."""
    shown = {}
    for done, number in enumerate(sorted(range(len(cases)), key=lambda n: needed_tokens(cases[n]))):
        shown[number] = f"<case>\n{show_case(cases[number], room // (len(cases) - done) - 6)}\n</case>"
        room -= count_tokens(shown[number]) + 1
    return [shown[number] for number in sorted(shown)]


def needed_tokens(case: Case, *, closely: bool = True) -> int:
    """What it takes to show a case with only its tool output cut, or else left out."""
    kept = _RESULT_CHARACTERS if closely else 0
    texts = (m.text[:kept] if m.type == "tool" else m.text for m in case.messages)
    return count_tokens(" ".join([*texts, *map(str, case.calls), case.feedback, case.reference]))


def show_case(case: Case, max_tokens: int) -> str:
    criteria = "; ".join(f"{name}: {score:g}" for name, score in case.details.items())
    is_told = case.reference == f"Correct answer: {case.answer}" and case.answer in case.feedback
    parts = (
        f"Score: {case.score:g}. {case.feedback}".strip(),
        f"Criteria: {criteria}" if len(case.details) > 1 else "",
        case.reference if case.failed and not is_told else "",
    )
    verdict = "\n".join(fit(part, max_tokens // 5) for part in parts if part)
    transcript = render_transcript(case.messages, max_tokens - count_tokens(verdict) - 1, case.is_aside)
    return f"{transcript}\n{verdict}"


def show_equipment(cases: Sequence[Case], max_tokens: int) -> str:
    """The system prompts and the tools, called or not. Each tool's name outlasts its description."""
    seen = [Equipment.of(case.messages) for case in cases]
    tools = {signature: purpose for one in seen for signature, purpose in one.tools.items()}
    room = int(max_tokens / 2 * BYTES_PER_TOKEN / max(1, len(tools)))
    lines = [
        f"- {name}: {purpose[: max(0, room - len(name) - 5)]}".rstrip(": ") for name, purpose in tools.items()
    ]
    listed = section("Its tools:", fit("\n".join(lines), max_tokens * 3 // 4))
    prompts = "\n\n".join(dict.fromkeys(text for one in seen for text in one.system_prompts))
    given = section("Its system prompt:", fit(prompts, max_tokens - count_tokens(listed) - 12)) + listed
    if tools and 0 < (turns := max(case.max_turns for case in cases)) <= _FEW_TURNS:
        given += f"\nIt is stopped after {turns} replies, those with tool calls included.\n"
    return f"<agent>{given}</agent>" if given else ""


def fit(text: str, max_tokens: int) -> str:
    return (
        shorten(text, len(text) * max_tokens // tokens)
        if (tokens := count_tokens(text)) > max(0, max_tokens)
        else text
    )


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
    outcome = record.decision if isinstance(record, Update) else record.outcome
    aim = f" Aimed at: {shorten(record.analysis, _EDIT_CHARACTERS)}" if record.analysis else ""
    return shorten(f"- {outcome}: {record.reason}{aim} {edits}", 2000)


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
