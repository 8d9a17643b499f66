"""CSN-Gen: a trajectory from each model, and candidate skills from each trajectory."""

import copy
import json
from collections.abc import Sequence
from typing import Annotated

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, Field

from openclaw_skill.agents import Agent
from openclaw_skill.agents.model_agent import ModelAgent
from openclaw_skill.errors import Unscorable
from openclaw_skill.graphs.csts.collective import (
    Place,
    Search,
    blank_skill,
    report_failure,
    roll_out,
)
from openclaw_skill.graphs.csts.examples import worked_example
from openclaw_skill.graphs.publishing import scrubber_after
from openclaw_skill.graphs.running import prompt
from openclaw_skill.models import Model
from openclaw_skill.rollouts import Rollout
from openclaw_skill.skills import Skill, skill_name
from openclaw_skill.skills.links import subtask_record
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.skills.skill import MAX_DESCRIPTION
from openclaw_skill.skills.tree import Node, Trajectory
from openclaw_skill.skills.words import spelled_words, without_names
from openclaw_skill.tasks.transcript import render_transcript, shorten

_TRANSCRIPT_TOKENS = 4000
_TITLE_WORDS = 4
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
        parts = {**dict(self), "actions": actions}
        return "\n\n".join(f"## {title.capitalize()}\n{text}" for title, text in parts.items() if text)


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
    solved, messages = settings.solves(source.score), store.messages(source.key)
    scrub = scrubber_after(store, place.task, [*(link.rollout for link in place.path), source.key])
    nodes = []

    def add(origin: str, description: str, body: str, error: str | None = None) -> None:
        skill = None if error else _skill(job, place, description, body, scrub)
        fields = {"origin": origin, "skill": skill and store.add_skill(skill), "length": len(body)}
        evidence = {"author": source.agent, "rollout": source.key, "reward": source.score, "error": error}
        nodes.append(Node.model_validate({"id": f"{prefix}-{origin}", **fields, **evidence}))

    # One failure a model is lesson enough: the later samples are only drawn to find a solution.
    if settings.synthesize != "none" and (solved or (settings.synthesize == "all" and not sample)):
        model = job.run.model(job.method.synthesizer, "synthesizer")
        try:
            procedure = await _synthesize(model, source, solved, messages)
            add("synthesized", procedure.context, str(procedure))
        except Unscorable as error:
            report_failure(job, model, error)
            add("synthesized", "", "", str(error))
    if settings.examples and solved:
        add("example", "", worked_example(place.step.prompt, messages, bool(place.task.answers), scrub))
    return nodes


def summary(rollout: Rollout, agent: str) -> Trajectory:
    return Trajectory(agent=agent, rollout=rollout.key, reward=rollout.score)


async def _synthesize(
    model: Model, source: Rollout, solved: bool, messages: Sequence[BaseMessage]
) -> Procedure:
    request = prompt(
        __package__,
        "synthesize",
        transcript=json.dumps(render_transcript(messages, _TRANSCRIPT_TOKENS), ensure_ascii=False),
        outcome="solved" if solved else "not solved",
        reward=f"{source.score:.2g}",
        feedback=json.dumps(shorten(source.feedback, 1000), ensure_ascii=False),
    )
    return await model.structured(
        request, BriefProcedure if model.endpoint.embedded else Procedure, max_tokens=512
    )


def _skill(job: Search, place: Place, description: str, body: str, scrub: Scrubber) -> Skill:
    """Every candidate is made here, so this is where its text is scrubbed."""
    step = scrub(place.step.prompt, placeholder=" ")
    title = scrub(place.step.name, placeholder="").strip()
    if len(place.steps) > 1:
        title = title or " ".join(spelled_words(without_names(step))[:_TITLE_WORDS]) or "step"
        plain = f"{title.replace('-', ' ').capitalize()}."
    else:
        whole = blank_skill(job, place.task, skill_name(title) if title else "")
        title, plain = title or whole.name, whole.description
    text = shorten(" ".join(scrub(description).split()) or plain, MAX_DESCRIPTION // 2)
    return Skill(skill_name(title), text, scrub(body), metadata=subtask_record(step))


def _sampling(agent: Agent) -> Agent:
    """The embedded model is greedy unless told otherwise, and would give the same trajectory again."""
    if isinstance(agent, ModelAgent) and not agent.hints:
        agent = copy.copy(agent)
        agent.hints = {"temperature": _SAMPLING_TEMPERATURE}
    return agent
