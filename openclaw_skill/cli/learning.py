"""`openclaw-skill optimize`, `search` and `learn`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from openclaw_skill.cli.common import (
    SPEC,
    AgentName,
    ModelSpec,
    Preset,
    RunFlags,
    Seed,
    SkillPath,
    TaskFlags,
    only,
    parse_settings,
    require_complete,
    with_flag_groups,
)
from openclaw_skill.errors import InputError

Models = Annotated[list[str] | None, Option("--model", metavar="SPEC", help=f"Repeat it for several. {SPEC}")]
Optimizer = Annotated[str | None, Option(metavar="SPEC", help="Writes the edits. [default: the last model]")]
Synthesizer = Annotated[
    str | None, Option(metavar="SPEC", help="Writes the skills. [default: the last model]")
]
SkillJudges = Annotated[
    list[str] | None, Option("--skill-judge", metavar="SPEC", help="Rates skills, and turns on CSN-Assess.")
]
Targets = Annotated[
    list[str] | None, Option(metavar="SPEC", help="Who the skills are proven for. [default: every model]")
]
LibraryFolder = Annotated[Path | None, Option(metavar="DIR", help="A skill library to reuse and extend.")]
NewName = Annotated[
    str | None, Option("--name", metavar="NAME", help="Of the new skill, or a prefix for several.")
]
Settings = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Override the preset.")]
StageSettings = Annotated[
    list[str] | None, Option("--set", metavar="STAGE.NAME=VALUE", help="STAGE is search or optimize.")
]


@with_flag_groups
def optimize(
    source: TaskFlags,
    run: RunFlags,
    model: ModelSpec = None,
    optimizer: Optimizer = None,
    skill: SkillPath = None,
    train: Annotated[
        list[str] | None, Option(metavar="NAME", help="Change only this skill of the folder.")
    ] = None,
    agent: AgentName = None,
    name: NewName = None,
    preset: Preset = "default",
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Train a skill or a folder of skills with SkillOpt, and judge that on the test split."""
    from openclaw_skill.graphs import skillopt

    tasks = source.load()
    with run.running(source.judge) as options:
        result = skillopt.optimize(
            tasks,
            only("--model", model),
            agent=agent,
            optimizer=optimizer,
            skill=only("--skill", skill),
            train=train or (),
            name=name,
            preset=preset,
            settings=parse_settings(settings),
            seed=seed,
            out=run.folder("optimize"),
            **options,
        )
    run.show(result)
    require_complete(result)


@with_flag_groups
def search(
    source: TaskFlags,
    run: RunFlags,
    models: Models = None,
    synthesizer: Synthesizer = None,
    judges: SkillJudges = None,
    library: LibraryFolder = None,
    agent: AgentName = None,
    name: NewName = None,
    preset: Preset = "default",
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Search a tree of skills for each training task with CSTS."""
    from openclaw_skill.graphs import csts

    tasks = source.load()
    with run.running(source.judge) as options:
        result = csts.search(
            tasks,
            models or [],
            synthesizer=synthesizer,
            judges=judges,
            library=library,
            agent=agent,
            name=name,
            preset=preset,
            settings=parse_settings(settings),
            seed=seed,
            out=run.folder("search"),
            **options,
        )
    run.show(result)
    require_complete(result)


@with_flag_groups
def learn(
    source: TaskFlags,
    run: RunFlags,
    models: Models = None,
    target: Targets = None,
    optimizer: Optimizer = None,
    synthesizer: Synthesizer = None,
    judges: SkillJudges = None,
    library: LibraryFolder = None,
    agent: AgentName = None,
    name: NewName = None,
    preset: Preset = "default",
    settings: StageSettings = None,
    seed: Seed = 0,
) -> None:
    """Search, optimize and admit skills, and judge them on the test split."""
    from openclaw_skill import learn as learn_skills

    stages = parse_settings(settings)
    for stage, value in stages.items():
        if stage not in ("search", "optimize") or not isinstance(value, dict):
            raise InputError(f"--set {stage}: write search.NAME=VALUE or optimize.NAME=VALUE")
    tasks = source.load()
    with run.running(source.judge) as options:
        result = learn_skills(
            tasks,
            models or [],
            target=target,
            optimizer=optimizer,
            synthesizer=synthesizer,
            judges=judges,
            library=library,
            agent=agent,
            name=name,
            preset=preset,
            search=stages.get("search"),
            optimize=stages.get("optimize"),
            seed=seed,
            out=run.folder("learn"),
            **options,
        )
    run.show(result)
    require_complete(result)
