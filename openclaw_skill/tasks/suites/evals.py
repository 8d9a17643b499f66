"""The `evals/evals.json` that Anthropic's skill-creator leaves in a skill's folder."""

from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.cells import parse_json
from openclaw_skill.tasks.rubric import Rubric
from openclaw_skill.tasks.task import Task

EVALS = "evals.json"


class _Assertion(BaseModel):
    text: str


class _EvalCase(BaseModel):
    id: str = ""
    prompt: str
    expected_output: str | None = None  # a description of success, and not an answer
    files: list[str] | None = None
    expectations: list[str | _Assertion] | None = None
    assertions: list[str | _Assertion] | None = None


def load_evals(place: Path) -> list[Task]:
    """`place` is the file, its folder or the skill's. Empty if there is no such file."""
    paths = (place, place / EVALS, place / "evals" / EVALS)
    if not (file := next((path for path in paths if path.name == EVALS and path.is_file()), None)):
        return []
    try:
        document = parse_json(file.read_text(encoding="utf-8-sig"), str(file))
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text") from None
    if not (isinstance(document, dict) and isinstance(cases := document.get("evals"), list)):
        return []
    if not cases:
        raise InputError(f"{file} holds no evals")
    return [
        _task(case, number, file, str(document.get("skill_name") or ""))
        for number, case in enumerate(cases, 1)
    ]


def _task(given: object, number: int, file: Path, skill: str) -> Task:
    place = f"{file}, eval {number}"
    try:
        case = _EvalCase.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{place}: {first['loc'][0] if first['loc'] else 'it'}: {first['msg']}") from None
    statements = [*(case.expectations or ()), *(case.assertions or ())] or [case.expected_output or ""]
    criteria = tuple(filter(str.strip, (one if isinstance(one, str) else one.text for one in statements)))
    if not criteria:
        raise InputError(f"{place} has neither expectations nor an expected_output")
    files: dict[str, bytes] = {}
    unnamed = []
    for path in case.files or ():
        # The agent finds each file where the prompt says that it is.
        name = PurePosixPath(path).name
        target = name if name in case.prompt and path not in case.prompt else str(PurePosixPath(path))
        files |= _read(file, path, target, place)
        unnamed += [] if name in case.prompt else [target]
    prompt = f"{case.prompt}\n\nInput files: {', '.join(unnamed)}" if unnamed else case.prompt
    return Task(
        prompt,
        id=str(case.id or number),
        verifier=Rubric(criteria),
        family=skill,
        files=files,
        tools=("read", "write", "edit", "exec"),
    )


def _read(evals: Path, path: str, target: str, place: str) -> dict[str, bytes]:
    root = evals.parent.parent if evals.parent.name == "evals" else evals.parent
    source = next((one for one in (root / path, evals.parent / path) if one.exists()), None)
    if source is None:
        raise InputError(f"{place}: there is no file {path} in {root}")
    found = sorted(filter(Path.is_file, source.rglob("*"))) if source.is_dir() else [source]
    if not all(one.resolve().is_relative_to(root) for one in found):
        raise InputError(f"{place}: its file {path} is outside {root}")
    return {str(target / one.relative_to(source)): one.read_bytes() for one in found}
