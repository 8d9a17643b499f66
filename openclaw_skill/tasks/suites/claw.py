"""PinchBench and QwenClawBench checkouts, and users' own tasks in their format."""

import re
from collections.abc import Sequence
from importlib.resources import files as package_files
from itertools import product
from pathlib import Path
from shlex import join

from pydantic import Field

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.suites.document import Document, Fields, FrontMatter, parse_document
from openclaw_skill.tasks.suites.files import copy_of, parse_yaml, read_text, reading
from openclaw_skill.tasks.suites.grader import Grader
from openclaw_skill.tasks.suites.grading import (
    PINCHBENCH_1,
    PINCHBENCH_2,
    PINCHBENCH_2_RC,
    QWENCLAWBENCH,
    Grading,
    Rules,
)
from openclaw_skill.tasks.suites.judge import Judge
from openclaw_skill.tasks.task import Task, Turn

_PATTERN = "task_*.md"
_TOOLS = (
    *("read", "write", "edit", "exec", "apply_patch", "process", "ls"),
    *("memory_search", "memory_get", "cron", "message", "web_fetch", "web_search"),
)
_MAX_TURNS = 100  # upstream limits time only; this ends a model that loops quickly
# Globals that upstream gives to graders, each the path of a private file in assets/.
_ANSWER_KEYS = {"_PINCHBENCH_PRIVATE_IMAGE_KEY_PATH": "image_classification_answer_key.json"}
_NO_GRADER = "only a judge can grade this task, and the judge is off"


class _Manifest(Fields):
    run_first: tuple[str, ...] = ()
    categories: dict[str, list[str] | None] = Field(default_factory=dict)
    tasks: tuple[str, ...] = ()


def load_claw_tasks(path: Path, judge: bool) -> list[Task]:
    """`path` is a checkout, a folder of task files or one such file. Empty if it is none of these."""
    if path.is_file():
        is_task = path.suffix.lower() == ".md"
        return [_task(path, _listed(path.parent).get(path, ""), judge)] if is_task else []
    # QwenClawBench keeps each release under data/; the last by name is the newest.
    for folder in (path, path / "tasks", *sorted(path.glob("data/*/tasks"), reverse=True)):
        if any(folder.glob(_PATTERN)):
            return [_task(file, category, judge) for file, category in _listed(folder).items()]
    return []


def _listed(folder: Path) -> dict[Path, str]:
    """The task files in order, each with the category that a manifest gives it."""
    file = folder / "manifest.yaml"
    if not file.exists():
        return dict.fromkeys(sorted(folder.glob(_PATTERN)), "")
    with reading(file):
        manifest = _Manifest.model_validate(parse_yaml(read_text(file)))
    categories = {name: category for category, names in manifest.categories.items() for name in names or ()}
    names = (*manifest.run_first, *(categories or manifest.tasks))
    return {folder / f"{name}.md": categories.get(name, "") for name in names}


def _task(file: Path, category: str, judge: bool) -> Task:
    with reading(file):
        document = parse_document(read_text(file))
        front = document.front
        task_id = front.id or file.stem
        root = file.parent.parent if file.parent.name == "tasks" else file.parent
        files, missing = _workspace(front, [root / "assets", file.parent / "assets"], task_id)
        grader, missing_keys = _grader(document, root / "assets")
        turns = [Turn(entry.prompt.strip(), entry.new_session) for entry in front.sessions]
        first, *followups = turns or [Turn(document.prompt)]
        rules, weights = _rules(root, front), front.grading_weights
        judged = judge and front.grading_type != "automated"
        request = "\n\n".join(turn.prompt for turn in (first, *followups))
        grading = Grading(
            grader,
            Judge(request, document.expected, document.rubric, rules.evidence) if judged else None,
            (weights.automated, weights.llm_judge),
            rules.judge_counts_from,
        )
        no_grader = "" if grader or judged else _NO_GRADER
        return Task(
            first.prompt,
            id=task_id,
            verifier=grading,
            family=category or front.category,
            files=files,
            setup=_prerequisites(front.prerequisites),
            tools=_TOOLS,
            followups=followups,
            max_turns=_MAX_TURNS,
            timeout=front.timeout_seconds,
            unrunnable=document.gap or _missing(missing + missing_keys) or no_grader,
            metadata={"grading_type": front.grading_type},
        )


def _rules(root: Path, front: FrontMatter) -> Rules:
    if "qwenclawbench" in root.name.lower() or (front.subcategory and re.match(r"task_\d{5}_", front.id)):
        return QWENCLAWBENCH
    if (version := root / "BENCHMARK_VERSION").exists():
        return PINCHBENCH_2_RC if "rc" in read_text(version) else PINCHBENCH_2
    first_release = (root / "scripts/lib_grading.py").exists() and not (root / "tasks/manifest.yaml").exists()
    return PINCHBENCH_1 if first_release else PINCHBENCH_2_RC


def _workspace(
    front: FrontMatter, folders: Sequence[Path], task_id: str
) -> tuple[dict[str, str | bytes], list[str]]:
    """Only the listed files, since answer keys lie beside them; and the sources that were not found."""
    files: dict[str, str | bytes] = {}
    missing = []
    for entry in front.workspace_files:
        if not entry.source:
            files[entry.path] = entry.content
            continue
        names = (Path(task_id, entry.source), Path(entry.source))
        for assets, name in product(folders, names):
            if (assets / name).exists():
                files |= copy_of(assets / name, entry.dest or entry.path or entry.source, assets)
                break
        else:
            missing.append(entry.source)
    return files, missing


def _grader(document: Document, assets: Path) -> tuple[Grader | None, list[str]]:
    if document.front.grading_type == "llm_judge":
        return None, []
    wanted = {name: file for name, file in _ANSWER_KEYS.items() if name in document.grader}
    keys = {
        name: key for name, file in wanted.items() for key in copy_of(assets / file, file, assets).values()
    }
    return Grader(document.grader, keys), [file for name, file in wanted.items() if name not in keys]


def _missing(assets: Sequence[str]) -> str:
    return f"missing from assets/: {', '.join(assets)}" if assets else ""


def _prerequisites(entries: Sequence[str]) -> str:
    """Programs are looked for in the sandbox, whose image may have them when the host does not."""
    if not entries:
        return ""
    programs = [re.split("[:/]", entry)[-1] for entry in entries if entry.startswith(("cli:", "npm:"))]
    if len(programs) < len(entries):
        raise InputError("write each prerequisite as cli:PROGRAM or npm:PACKAGE")
    script = package_files(__package__).joinpath("prerequisites.sh").read_text()
    return f"set -- {join(programs)}\n{script}"
