"""Following a path one skill at a time, as it was learned. Rollouts and deployed agents share this plan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool

from openclaw_skill.agents.base import Episode
from openclaw_skill.agents.model_agent import ModelAgent
from openclaw_skill.models import ModelLike
from openclaw_skill.sandboxes import SKILLS_DIR, Sandbox
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.skills.links import path_among, subtask_words
from openclaw_skill.skills.scope import plain_marks
from openclaw_skill.tasks.transcript import shorten

VERIFY_SCRIPT = "scripts/verify.sh"
REPAIRS = 2
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])")
_VERIFICATION = re.compile(
    r"^#+ *Verif\w*:? *\n(.*?)(?=^#{1,2} |\Z)", re.MULTILINE | re.DOTALL | re.IGNORECASE
)
_LEAST_KNOWN_WORDS = 0.5


@dataclass(frozen=True)
class Cue:
    stage: int
    checks: int  # how many times this stage's work has been sent back
    text: str


@dataclass(frozen=True)
class Plan:
    always: Sequence[Skill]  # chosen beside the path, and shown at every stage
    path: Sequence[Skill]
    prompts: Sequence[str]
    verify: bool

    @classmethod
    def of(cls, request: str, skills: Sequence[Skill], verify: bool = True) -> Self | None:
        """None unless the skills form a path."""
        if not (path := path_among(skills)):
            return None
        prompts = _own_words(request, path) or [
            f"{request}\n\nFor now, do only this part: {path[0].description}",
            *(f"Now do only this part: {skill.description}" for skill in path[1:-1]),
            f"Now do this part, and finish the request: {path[-1].description}",
        ]
        return cls([skill for skill in skills if skill not in path], path, prompts, verify)

    def skills(self, stage: int) -> SkillSet:
        return SkillSet([*self.always, self.path[stage]])

    def start(self, stage: int) -> Cue | None:
        return Cue(stage, 0, self.prompts[stage]) if stage < len(self.path) else None

    async def after(self, last: Cue, sandbox: Sandbox | None, *, out_of_turns: bool) -> Cue | None:
        """What to say once the model has answered `last`, or used up its turns. None ends the path."""
        skill, objection = self.path[last.stage], ""
        # A stage that ran out of turns has often done its work, and then only repeated itself.
        verify = self.verify and not out_of_turns
        if verify and sandbox and VERIFY_SCRIPT in skill.files:
            if last.checks < REPAIRS:
                result = await sandbox.exec(f"bash {SKILLS_DIR}/{skill.name}/{VERIFY_SCRIPT}")
                if result.exit_code or result.timed_out:
                    output = shorten((result.stdout + result.stderr).strip(), 2_000)
                    objection = f"The check of this part failed. Fix it.\n\n{output}".strip()
        elif verify and not last.checks and (section := _VERIFICATION.search(skill.body)):
            objection = f"Check this part, fix it if needed, and answer again.\n\n{section[1].strip()}"
        return Cue(last.stage, last.checks + 1, objection) if objection else self.start(last.stage + 1)


def _own_words(request: str, path: Sequence[Skill]) -> list[str] | None:
    """The request cut into one piece for each stage, which small models follow far better than the whole.

    None unless every sentence plainly belongs to a stage, since any other may concern them all.
    """
    known = list(map(subtask_words, path))
    pieces, stage = [""] * len(path), 0
    starts = [0, *(match.end() for match in _SENTENCE_END.finditer(request))]
    for start, end in zip(starts, [*starts[1:], len(request)], strict=True):
        asked = plain_marks(request[start:end])
        shares = [len(asked & each) / max(1, len(asked)) for each in known]
        reachable = range(stage, min(len(path), stage + 2) if start else 1)
        stage = max(reachable, key=shares.__getitem__)
        if shares[stage] < max(_LEAST_KNOWN_WORDS, *shares):
            return None
        pieces[stage] += request[start:end]
    return [piece.strip() for piece in pieces] if all(pieces) else None


def with_text(message: HumanMessage, text: str) -> HumanMessage:
    """Pictures and other attachments stay."""
    if isinstance(message.content, str):
        return message.model_copy(update={"content": text})
    others = [block for block in message.content if isinstance(block, dict) and block.get("type") != "text"]
    return message.model_copy(update={"content": [*others, {"type": "text", "text": text}]})


class StagedAgent(ModelAgent):
    """The rollouts' twin of `skill_agent(mode="stages")`. Each prompt has the task's turns and time.

    Args:
        model: A chat model or a spec.
        verify: Whether each stage is checked before the next.
        tools: Tools beside the task's own, which take the place of any with the same names.
        system_prompt: Text that goes ahead of the skills.
        name: What results call it, by default the model's name.
        temperature: For the embedded model, which is otherwise greedy.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        verify: bool = True,
        tools: Sequence[BaseTool] = (),
        system_prompt: str = "",
        name: str = "",
        temperature: float | None = None,
    ) -> None:
        super().__init__(model, tools=tools, system_prompt=system_prompt, name=name, temperature=temperature)
        self.verify = verify

    @property
    def identity(self) -> object:
        return super().identity, "stages", self.verify

    async def run(self, episode: Episode) -> None:
        task, plan = episode.task, Plan.of(await episode.opening(), episode.skills, self.verify)
        if plan is None:
            return await super().run(episode)
        episode.messages += task.history
        cue = plan.start(0)
        while cue:
            await self._answer(episode, cue.text, plan.skills(cue.stage))
            if episode.stop == "time":
                return None
            cue = await plan.after(cue, episode.sandbox, out_of_turns=episode.stop == "turns")
        start = 0
        for turn in task.turns[1:]:
            if episode.stop != "done":
                break
            start = len(episode.messages) if turn.fresh else start
            await self._answer(episode, turn.prompt, episode.skills, start)
        async for text in episode.user_replies(start):
            await self._answer(episode, text, episode.skills, start)
        return None

    async def _answer(self, episode: Episode, text: str, skills: SkillSet, start: int = 0) -> None:
        pictures = () if len(episode.messages) > len(episode.task.history) else episode.task.pictures
        task = replace(episode.task, prompt=text, pictures=pictures, followups=(), history=(), user=None)
        history = episode.messages[start:] if start else [*episode.history, *episode.messages]
        part = replace(episode, task=task, skills=skills, history=history, messages=[], stop="done")
        try:
            await super().run(part)
        finally:
            episode.messages += part.messages
            episode.stop = part.stop
