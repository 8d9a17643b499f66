"""`openclaw-skill audit` and `compare`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from openclaw_skill.cli.common import (
    AgentName,
    ModelSpec,
    RunFlags,
    SkillPath,
    TaskFlags,
    only,
    require_complete,
    with_flag_groups,
)
from openclaw_skill.errors import InputError

_RUNS = "The most runs for an undecided skill, within the cost of as many evaluations."
_AGAINST = "The old skills: a folder, a run, or git:REF for --skill at that revision."
_GATE_FAILED = 3


@with_flag_groups
def audit(
    source: TaskFlags,
    run: RunFlags,
    model: ModelSpec = None,
    skill: SkillPath = None,
    runs: Annotated[int, Option(metavar="N", help=_RUNS)] = 4,
    agent: AgentName = None,
) -> None:
    """Find which skills of a folder help, hurt or are never used."""
    import openclaw_skill

    tasks = source.load()
    with run.running(source.judge) as options:
        result = openclaw_skill.audit(
            tasks,
            only("--model", model),
            agent=agent,
            skills=only("--skill", skill),
            runs=runs,
            out=run.folder("audit"),
            **options,
        )
    run.show(result)
    require_complete(result)


@with_flag_groups
def compare(
    source: TaskFlags,
    run: RunFlags,
    model: ModelSpec = None,
    skill: SkillPath = None,
    against: Annotated[list[str] | None, Option(metavar="OLD", help=_AGAINST)] = None,
    against_model: Annotated[list[str] | None, Option(metavar="SPEC", help="The old side's model.")] = None,
    fail_if: Annotated[
        Literal["worse", "unproven"] | None, Option(help="Exit with 3 at this verdict, or a lower one.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write a pull request's comment.")] = None,
    agent: AgentName = None,
    seed: Annotated[int, Option(help="Seeds the order of the tasks.")] = 0,
) -> None:
    """Compare new skills or a new model with the old, and stop once the difference is clear."""
    import openclaw_skill
    from openclaw_skill.review.pull_request import as_junit, as_markdown

    tasks = source.load()
    for path in () if run.dry_run else (junit, markdown):
        _write(path, "")  # a bad path costs no rollout, and a run that fails leaves no earlier verdict
    with run.running(source.judge) as options:
        result = openclaw_skill.compare(
            tasks,
            only("--model", model),
            agent=agent,
            skills=only("--skill", skill),
            against=only("--against", against),
            against_model=only("--against-model", against_model),
            seed=seed,
            out=run.folder("compare"),
            **options,
        )
    run.show(result)
    _write(junit, as_junit(result, fail_if or "worse"))
    _write(markdown, as_markdown(result))
    require_complete(result)
    if fail_if and result.fails(fail_if):
        raise Exit(_GATE_FAILED)


def _write(path: Path | None, text: str) -> None:
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
