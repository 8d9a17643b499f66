"""`tasks`: from its arguments to one of the two methods."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Unpack

from openclaw_skill.bridge import blocking, in_thread
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.configured import configured
from openclaw_skill.graphs.jobs import arun_method
from openclaw_skill.mining.from_guide import FromGuide, TaskGuide
from openclaw_skill.mining.from_use import FromUse
from openclaw_skill.mining.logs import read_logs
from openclaw_skill.mining.method import TaskMaking
from openclaw_skill.mining.result import TasksResult
from openclaw_skill.mining.survey import LeadSurvey
from openclaw_skill.mining.task_file import TaskFile
from openclaw_skill.mining.traces import read_project
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import RunOptions
from openclaw_skill.skills import SkillsLike, load_skills

_FROM_USE, _FROM_GUIDE, _DAYS_OF_TRACES = 100, 20, 30


@configured("tasks")
async def atasks(
    *,
    from_logs: str | Path | None = None,
    from_traces: str | None = None,
    from_skill: SkillsLike = None,
    describe: str | None = None,
    out: str | Path = "tasks.jsonl",
    model: ModelLike | None = None,
    count: int | None = None,
    days: float | None = None,
    feedback: str | None = None,
    scale: tuple[float, float] = (0, 1),
    approve: Callable[[str], bool] | None = None,
    seed: int = 0,
    run: str | Path = "runs/tasks",
    **options: Unpack[RunOptions],
) -> TasksResult:
    """Add tasks to a JSONL file, from one of four sources. Each is kept only if its check is shown to work.

    Args:
        from_logs: A folder of Claude Code's, Codex's or OpenClaw's logs.
        from_traces: The name of a LangSmith project.
        from_skill: A skill, or a folder of them.
        describe: What the agent is for, in your own words.
        out: The task file. Its rows stay as they are.
        model: Writes the tasks for a skill or description. For logs and traces it is optional, and writes
            only the checks that cannot be read from the accepted result.
        count: From logs or traces, the most tasks to add: 100. For each skill or description, how many
            to have tried in all: 20.
        days: How far back to read. By default all logs, or 30 days of traces.
        feedback: The key of the ratings in LangSmith, if there are several.
        scale: The worst and the best rating.
        approve: Gets the text that the model would be sent, and returns whether to send it.
        seed: Sets the split, and the model's samples.
        run: The run folder.
        options: Limits, concurrency and sandbox: see `RunOptions`.
    """
    if sum(source is not None for source in (from_logs, from_traces, from_skill, describe)) != 1:
        raise InputError("give one source of tasks: --from-logs, --from-traces, --from-skill or --describe")
    if any(isinstance(source, str) and not source.strip() for source in (from_logs, from_traces, describe)):
        raise InputError("the source of tasks is empty")
    if (
        (count is not None and count < 1)
        or (days is not None and not 0 < days < 36_500)
        or scale[0] == scale[1]
    ):
        raise InputError("count must be at least 1, days must be above 0, and the ends of scale must differ")
    file = TaskFile(out)
    method: TaskMaking
    if from_logs or from_traces:
        if options.get("network"):
            raise InputError("logged commands are never run again with the network on")
        survey, skipped = LeadSurvey(), Counter[str]()
        since = datetime.now(UTC) - timedelta(days=days or _DAYS_OF_TRACES)
        if from_logs:
            conversations = await in_thread(read_logs, from_logs, skipped)
        else:
            conversations = await read_project(str(from_traces), since, feedback, scale, skipped)
        await in_thread(survey.scan, conversations, file, since.isoformat() if days else "")
        if not survey.read["turns"]:
            reasons = "".join(f"; skipped {number} {what}" for what, number in skipped.items())
            raise InputError(f"{from_logs or from_traces} holds no readable conversation{reasons}")
        method = FromUse(
            file=file,
            model=model,
            count=count or _FROM_USE,
            asks_first=bool(approve),
            origin=str(from_logs or from_traces),
            survey=survey,
            passed_over=survey.passed_over,
            read=survey.read,
            skipped=skipped.copy(),
        )
    else:
        if model is None:
            raise InputError("give a model to write the tasks")
        if not (
            guides := [TaskGuide.of(one) for one in ([describe] if describe else load_skills(from_skill))]
        ):
            raise InputError("from_skill holds no skill")
        method = FromGuide(
            file=file, model=model, count=count or _FROM_GUIDE, asks_first=bool(approve), guides=guides
        )
    options["judge"] = options.get("judge") or model
    asker = (lambda question: bool(approve(question["text"]))) if approve else None
    return await arun_method(method, seed=seed, approve=asker, out=run, **options)


tasks = blocking(atasks)
