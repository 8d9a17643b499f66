"""Options and output that the commands share. Nothing heavy is imported here: --help must be quick."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Argument, Exit, Option

from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.terminal import printable

if TYPE_CHECKING:
    from openclaw_skill import AuditResult, CompareResult, Evaluation, Result, SearchResult
    from openclaw_skill.graphs.result import PairedResult
    from openclaw_skill.rollouts import RunOptions
    from openclaw_skill.tasks import TaskSet

T = TypeVar("T")
SPEC = "provider:model, NAME@http://host/v1, local:HUB_ID_OR_FOLDER or a name from the config."
JsonFlag = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
# Lists, so that `only` can refuse a second value, which would otherwise replace the first unseen.
ModelSpec = Annotated[list[str] | None, Option(metavar="SPEC", help=SPEC)]
SkillPath = Annotated[list[Path] | None, Option(metavar="PATH", help="A SKILL.md, or a folder of skills.")]
Preset = Annotated[Literal["default", "paper"], Option(help="`paper` follows the paper to the letter.")]
AgentName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Your own agent: module:object, path/file.py:object or a graph in langgraph.json."
        " Or run the model inside openclaw, codex or claude-code, which chooses among the skills."
        " NAME:forced puts those that fit a task into its instructions.",
    ),
]
DryRun = Annotated[bool, Option("--dry-run", help="Check everything, and estimate the cost.")]
MaxCost = Annotated[float | None, Option(metavar="DOLLARS", help="A hard limit, any final test included.")]
Seed = Annotated[int, Option(help="Seeds the split and the batches.")]


@dataclass(frozen=True)
class TaskFlags:
    tasks: Annotated[Path, Argument(help="A task file, a folder of splits or a benchmark checkout.")]
    question_column: Annotated[str | None, Option(metavar="NAME", help="In place of `question`.")] = None
    answer_column: Annotated[str | None, Option(metavar="NAME", help="In place of `answer`.")] = None
    answers_column: Annotated[str | None, Option(metavar="NAME", help="Holds a list of alternatives.")] = None
    context_column: Annotated[str | None, Option(metavar="NAMES", help="In place of `context`.")] = None
    id_column: Annotated[str | None, Option(metavar="NAME", help="In place of `id`.")] = None
    verifier: Annotated[
        str | None, Option(metavar="NAME", help="exact, squad, f1, number, choice or module:object.")
    ] = None
    environment: Annotated[
        str | None, Option(metavar="MODULE:OBJECT", help="Opens each rollout's tools and state.")
    ] = None
    user_model: Annotated[
        str | None, Option(metavar="SPEC", help="Plays simulated users. [default: the judge or model]")
    ] = None
    judge: Annotated[str | None, Option(metavar="SPEC", help="The model that grades rubrics.")] = None
    no_judge: Annotated[bool, Option("--no-judge", help="Use a benchmark's automated checks only.")] = False
    task_skills: Annotated[
        bool, Option("--task-skills", help="Keep the skills that a Harbor task brings.")
    ] = False

    def load(self) -> "TaskSet":
        from openclaw_skill.tasks import load_tasks

        if self.judge and self.no_judge:
            raise InputError("give --judge or --no-judge, not both")
        columns = {
            flag.removesuffix("_column"): name
            for flag, name in vars(self).items()
            if flag.endswith("_column") and name
        }
        return load_tasks(
            self.tasks,
            columns=columns,
            verifier=self.verifier,
            environment=self.environment,
            user_model=self.user_model,
            judge=not self.no_judge,
            task_skills=self.task_skills,
        )


@dataclass(frozen=True)
class RunFlags:
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder. [default: runs/COMMAND]")] = None
    as_json: JsonFlag = False
    max_rollouts: Annotated[int | None, Option(metavar="N", help="The final test's included.")] = None
    max_tokens: Annotated[int | None, Option(metavar="N", help="Input and output, all models.")] = None
    max_cost: MaxCost = None
    max_seconds: Annotated[float | None, Option(metavar="N", help="Wall time.")] = None
    concurrency: Annotated[int, Option(metavar="N", help="Rollouts at once, and calls to each model.")] = 16
    reuse: Annotated[bool, Option("--reuse", help="Replay a finished measurement.")] = False
    sandbox: Annotated[str | None, Option(metavar="NAME", help="local, docker, podman or e2b.")] = None
    network: Annotated[bool, Option("--network", help="Let sandboxes reach the network.")] = False
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run rollouts on this Ray cluster.")] = None
    dry_run: DryRun = False
    sample: Annotated[int, Option(metavar="N", help="Tasks that a dry run attempts, to measure them.")] = 0
    on_interrupt: Annotated[
        Literal["ask", "test", "export"],
        Option(
            help="At Ctrl-C, test the best skills so far or export them. With no terminal, `ask` exports."
        ),
    ] = "ask"

    def folder(self, command: str) -> Path:
        return self.out or Path("runs", command)

    def show(self, result: "AuditResult | CompareResult | Evaluation | Result | SearchResult") -> None:
        """A dry run's result is an `Estimate`, and the command ends with it."""
        show(self.as_json, result.to_json(), result)
        if self.dry_run:
            raise Exit

    @contextmanager
    def running(self, judge: str | None = None) -> Iterator["RunOptions"]:
        """A run's options, with its progress shown on stderr meanwhile."""
        options: Any = {name: value for name, value in vars(self).items() if name not in ("out", "as_json")}
        try:
            with redirect_stdout(sys.stderr):
                yield options | {"judge": judge, "progress": True}
        except KeyboardInterrupt:
            print("Interrupted. Finished work is stored: run the same command to go on.", file=sys.stderr)
            raise


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each field of a dataclass parameter, such as `TaskFlags`, as an option of its own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def flat(**values: Any) -> None:
        built = {name: groups[name](**{f: values.pop(f) for f in fields[name]}) for name in groups}
        command(**built, **values)

    parameters = [p for name, p in own.items() if name not in groups]
    parameters += [p for group in fields.values() for p in group.values()]
    flat.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
    flat.__annotations__ = {p.name: p.annotation for p in parameters}
    return flat


def only(flag: str, values: list[T] | None) -> T | None:
    if values and len(values) > 1:
        raise InputError(f"this command takes one {flag}, and was given {len(values)}")
    return values[0] if values else None


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """`--set a.b=1` gives `{"a": {"b": 1}}`. A value that is not JSON is text."""
    settings: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        group, _, name = name.rpartition(".")
        target = settings.setdefault(group, {}) if group else settings
        if not equals or not isinstance(target, dict):
            raise InputError(f"--set takes NAME=VALUE, not {pair!r}")
        try:
            target[name] = json.loads(value)
        except ValueError:
            target[name] = value
    return settings


def show(as_json: bool, data: object, text: object) -> None:
    print(json.dumps(data, default=str) if as_json else printable(str(text)))


def require_complete(result: "AuditResult | Evaluation | PairedResult | SearchResult") -> None:
    """After the result is shown, so that a script sees both it and the exit status."""
    if result.incomplete:
        lost = f"{result.usage['outages']} of {result.usage['rollouts']} rollouts"
        raise FatalError(f"outages left {lost} unscored: run the same command to retry them")
