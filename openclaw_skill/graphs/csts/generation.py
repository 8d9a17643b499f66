"""CSN-Gen: a trajectory from each model, and candidate skills from each trajectory."""

import copy
from typing import Annotated

from pydantic import BaseModel, Field

from openclaw_skill.agents import Agent
from openclaw_skill.agents.model_agent import ModelAgent
from openclaw_skill.errors import Unscorable
from openclaw_skill.graphs.csts import naming, views
from openclaw_skill.graphs.csts.collective import (
    Place,
    Search,
    blank_skill,
    family_of,
    report_failure,
    roll_out,
)
from openclaw_skill.graphs.csts.decomposition import step_names
from openclaw_skill.graphs.csts.examples import worked_example
from openclaw_skill.graphs.csts.siblings import siblings_of
from openclaw_skill.graphs.publishing import scrubber_after
from openclaw_skill.graphs.running import prompt
from openclaw_skill.models import Model
from openclaw_skill.rollouts import Rollout
from openclaw_skill.skills import Skill, skill_name
from openclaw_skill.skills.links import subtask_record
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.skills.tree import Node, Trajectory
from openclaw_skill.tasks.transcript import render_transcript

_EARLIER_SHARE = 8  # the earlier steps' work gets this many times less room than the attempt
_SAMPLING_TEMPERATURE = 0.7
_Sentence = Annotated[str, Field(min_length=1, max_length=120)]


class Procedure(BaseModel):
    """The six parts that the paper gives a skill."""

    context: str = Field(min_length=1)
    inputs: str
    actions: list[str] = Field(min_length=1)
    outputs: str
    verification: str
    recovery: str

    def __str__(self) -> str:
        actions = "\n".join(f"{number}. {action}" for number, action in enumerate(self.actions, 1))
        parts = {**self.model_dump(include=set(Procedure.model_fields)), "actions": actions}
        return "\n\n".join(f"## {title.capitalize()}\n{text}" for title, text in parts.items() if text)


class NamedProcedure(Procedure):
    """A skill. An agent that has many reads only the name, purpose and context of each when it chooses."""

    name: str = Field(default="", description="two to five words that tell it from skills for other tasks")
    purpose: str = Field(default="", description="what it does, as one imperative sentence")


class BriefProcedure(Procedure):
    """For the embedded model, whose grammar enforces the limits: a small model may otherwise never stop."""

    context: _Sentence
    inputs: _Sentence
    actions: list[_Sentence] = Field(min_length=1, max_length=3)
    outputs: _Sentence
    verification: _Sentence
    recovery: _Sentence


async def attempt(job: Search, place: Place, agent: Agent, sample: int) -> Rollout:
    """tau_{m,n} = pi_n(. | t_m)."""
    return await roll_out(job, place, _sampling(agent) if sample else agent, None, "generate", repeat=sample)


async def candidates(job: Search, place: Place, source: Rollout, prefix: str, sample: int) -> list[Node]:
    """s_{m,n} = Phi(t_m, tau_{m,n}), and by default the trajectory itself as a worked example."""
    settings, store = job.method.settings, job.run.store
    if source.score is None:
        return []
    scrub = scrubber_after(store, place.task, [*(link.rollout for link in place.path), source.key])
    nodes = []

    def add(origin: str, content: Procedure | str, error: str | None = None) -> None:
        skill = None if error else _skill(job, place, content, scrub)
        fields = {"origin": origin, "skill": skill and store.add_skill(skill), "length": len(str(content))}
        evidence = {"author": source.agent, "rollout": source.key, "reward": source.score, "error": error}
        nodes.append(Node.model_validate({"id": f"{prefix}-{origin}", **fields, **evidence}))

    # One failure a model is lesson enough: the later samples are only drawn to find a solution.
    is_lesson = settings.is_good(source.score) or (settings.synthesize == "all" and not sample)
    if settings.synthesize != "none" and is_lesson:
        model = job.run.model(job.method.synthesizer, "synthesizer")
        try:
            add("synthesized", await _synthesize(job, place, model, source))
        except Unscorable as error:
            report_failure(job, model, error)
            add("synthesized", "", str(error))
    if settings.examples and settings.solves(source.score):  # an example is copied, faults and all
        messages = store.messages(source.key)
        add("example", worked_example(place.step.prompt, messages, bool(place.task.answers), scrub))
    return nodes


def summary(rollout: Rollout, agent: str) -> Trajectory:
    return Trajectory(agent=agent, rollout=rollout.key, reward=rollout.score)


async def _synthesize(job: Search, place: Place, model: Model, source: Rollout) -> Procedure:
    settings, store, task = job.method.settings, job.run.store, place.task
    messages = store.messages(source.key)
    earlier = [] if views.spelled_out(task, place.steps) else store.conversation(place.after)
    shortfall = "partly solved" if source.score else "not solved"

    def view(room: int) -> str:
        # The attempt at a task of one step opens with the whole of it.
        step = views.show_step(task, place.steps, place.depth, room) if len(place.steps) > 1 else ""
        work = render_transcript([m for m in earlier if m.type != "human"], room // _EARLIER_SHARE)
        evidence = views.show_evidence(task, place.step, source, messages, room)
        return prompt(
            __package__,
            "synthesize",
            step="\n".join(filter(None, [step, views.labelled({"The work so far": work})])),
            transcript=views.quoted(render_transcript(messages, room)),
            outcome="solved" if settings.solves(source.score) else shortfall,
            reward=f"{source.score:.2g}",
            feedback=views.quoted(source.feedback, room),
            evidence=evidence if settings.evidence else "",
        )

    schema: type[Procedure] = BriefProcedure if model.endpoint.embedded else NamedProcedure
    return await views.ask(model, view, schema, max_tokens=512)


def _skill(job: Search, place: Place, content: Procedure | str, scrub: Scrubber) -> Skill:
    """Every candidate is made here, so this is where its text is scrubbed. Plain text is a worked example."""
    title, purpose = _subject(job, place, scrub)
    is_fixed = bool(title) and (len(place.steps) == 1 or any(step_names(place.task)))  # by the task's author
    occasion = "Use it when a request calls for this step. It shows a worked example."
    if len(place.steps) == 1:
        whole = blank_skill(job, place.task, skill_name(title) if title else "")
        occasion = f"{whole.description} It shows a worked example."
        if isinstance(content, Procedure) and family_of(place.task) is None:
            title = title or naming.title_of(content.context, scrub)
        title = title or whole.name
    if isinstance(content, Procedure):
        occasion = content.context
    if isinstance(content, NamedProcedure):
        purpose = content.purpose or purpose
        title = title if is_fixed else scrub(content.name, placeholder="").strip() or title
    record = subtask_record(scrub(place.step.prompt, placeholder=" "))
    description = naming.description(purpose, occasion, scrub)
    return Skill(skill_name(title), description, scrub(str(content)), metadata=record)


def _subject(job: Search, place: Place, scrub: Scrubber) -> tuple[str, str]:
    """The step's title and what it does, in words that fit its siblings too. Either may be empty."""
    step, siblings = place.step, siblings_of(job, place)
    title = scrub(step.name, placeholder="").strip()
    if len(place.steps) == 1:  # a whole request may hold anything, so only what recurs is shown
        others = [task.prompt for task in siblings if task.prompt != step.prompt]
        return title, naming.pattern_of(step.prompt, others, scrub) if len(others) > 1 else ""
    others = [task.subtasks[place.depth].prompt for task in siblings if step_names(task)]
    title = title or naming.title_of(step.prompt, scrub) or "step"
    return title, naming.pattern_of(step.prompt, others, scrub) or title.replace("-", " ")


def _sampling(agent: Agent) -> Agent:
    """The embedded model is greedy unless told otherwise, and would give the same trajectory again."""
    if isinstance(agent, ModelAgent) and not agent.hints:
        agent = copy.copy(agent)
        agent.hints = {"temperature": _SAMPLING_TEMPERATURE}
    return agent
