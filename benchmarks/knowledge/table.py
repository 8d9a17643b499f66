"""Held-out gains of six ways to get a skill, on tasks where the gain is knowledge and not format.

python -m benchmarks.knowledge.table MODEL [--intercode CHECKOUT] [--workbench CHECKOUT] [--intents FOLDER]

Each task set is printed as it finishes. All share one run folder, so the same command resumes, and one with
more rows or task sets pays only for those. Each row's skill is saved in the folder's `learned`.
"""

import argparse
import asyncio
from dataclasses import replace
from pathlib import Path

from benchmarks.knowledge import intents, spider, workbench
from benchmarks.knowledge.learners import LEARNERS, Lesson
from benchmarks.knowledge.subject import group_of
from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import InputError, OpenClawSkillError
from openclaw_skill.models import resolve_model
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.rollouts import Request, Run
from openclaw_skill.rollouts.statistics import compare

# The option that names each set's files, and its loader. Only the first two are for development.
SETS = {
    "dog_kennels": ("intercode", lambda path: spider.load(path, "dog_kennels", corrects=True)),
    "intents": ("intents", intents.load),
    "world_1": ("intercode", lambda path: spider.load(path, "world_1", corrects=False)),
    "car_1": ("intercode", lambda path: spider.load(path, "car_1", corrects=False)),
    "crm": ("workbench", workbench.load),
}
TRANSFERRED = "default"
HEADER = (
    "| Task set | Skill | Model | Test | Gain | 95% interval | Learning rollouts | Words |\n"
    "|---|---|---|---|---|---|---|---|"
)


async def measure(run, tasks, agent, skills):
    """The cells from the model to the interval. The wordings of one question count as one task."""
    arms = [await run.rollouts(Request(task, agent, arm) for task in tasks) for arm in ([], skills)]
    grouped = [
        [replace(r, task_id=group_of(task)) for r, task in zip(arm, tasks, strict=True)] for arm in arms
    ]
    result = compare(list(zip(*grouped, strict=True)))
    if result is None:
        return [agent.name, "unscored", "", ""]
    gain, low, high = (f"{100 * value:+.1f}" for value in (result.score - result.baseline, *result.interval))
    return [agent.name, f"{result.score:.1%}", *([gain, f"{low} to {high}"] if skills else ["", ""])]


async def lines_of(lesson, row, others, out):
    skills, used = await LEARNERS[row](lesson)
    subject, text = lesson.subject, "".join(skill.body for skill in skills)
    saved = Path(out, "learned", subject.name, f"{row}.md")
    saved.parent.mkdir(parents=True, exist_ok=True)
    saved.write_text(text, encoding="utf-8")
    lines = []
    for tested in [lesson.agent, *(others if row == TRANSFERRED else ())]:
        cells = await measure(lesson.run, subject.tasks.test, tested, skills)
        lines.append(f"| {' | '.join(map(str, [subject.name, row, *cells, used, len(text.split())]))} |")
    return lines


async def table(subjects, rows, model, optimizer, *, budget, out, transfer=None):
    """Yields the lines of a Markdown table, and then the data's credits.

    A set's rows run side by side, so that an embedded optimizer's long replies share its passes.
    """
    yield HEADER
    async with Run(out, concurrency=32) as run:
        run.begin("benchmark", {"budget": budget})
        for subject in subjects:
            agent, *others = (
                ModelAgent(chat, system_prompt=subject.system_prompt) for chat in (model, transfer) if chat
            )
            lesson = Lesson(run, subject, agent, optimizer, budget)
            for lines in await asyncio.gather(*(lines_of(lesson, row, others, out) for row in rows)):
                for line in lines:
                    yield line
    yield f"\nData: {'; '.join(dict.fromkeys(subject.credit for subject in subjects))}."


def chat_of(spec, max_tokens, engine):
    """Only the embedded model needs a limit on its replies."""
    chat = resolve_model(spec)
    settings = {"max_tokens": max_tokens, "engine": engine}
    return chat.model_copy(update=settings) if isinstance(chat, ChatLocal) else chat


def subjects_of(options):
    names = options.sets or [name for name, (source, _) in SETS.items() if getattr(options, source)]
    if not names:
        raise InputError("name the data: --intercode, --workbench or --intents")
    for name in names:
        source, load = SETS[name]
        if not getattr(options, source):
            raise InputError(f"{name} needs --{source}")
        yield load(getattr(options, source))


async def main(options):
    lines = table(
        list(subjects_of(options)),
        options.rows,
        chat_of(options.model, options.reply_tokens, options.engine),
        chat_of(options.optimizer or options.model, options.optimizer_tokens, options.engine),
        budget=options.budget,
        out=options.out,
        transfer=options.transfer and chat_of(options.transfer, options.reply_tokens, options.engine),
    )
    async for line in lines:
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the agent's model")
    parser.add_argument("--optimizer", help="by default, the agent's model")
    parser.add_argument("--transfer", help="a model of another family, to test the default's skill on")
    for source in ("intercode", "workbench", "intents"):
        parser.add_argument(f"--{source}", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, help="by default, all whose data is named")
    parser.add_argument("--rows", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--budget", type=int, default=200, help="rollouts for learning, for each row")
    parser.add_argument("--reply-tokens", type=int, default=512, help="for an embedded agent")
    parser.add_argument("--optimizer-tokens", type=int, default=8192, help="for an embedded optimizer")
    parser.add_argument("--engine", choices=["auto", "int8"], default="auto", help="for embedded models")
    parser.add_argument("--out", type=Path, default=Path("runs/knowledge"))
    try:
        asyncio.run(main(parser.parse_args()))
    except (OpenClawSkillError, OSError) as error:
        parser.exit(1, f"{error}\n")
