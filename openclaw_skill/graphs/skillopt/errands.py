"""Requests that a proposer gives the agent to find something out. Nothing checks what comes of them."""

from collections.abc import Sequence

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.skillopt.cases import Case
from openclaw_skill.graphs.skillopt.context import SkillOptJob, requests_under
from openclaw_skill.graphs.skillopt.proposers import Proposer
from openclaw_skill.skills import Skill
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.tasks import Attempt, Task

_MOST_TURNS = 6


class Errands:
    """`Briefing.send`, for one proposal. Asking again for the same costs nothing."""

    def __init__(self, job: SkillOptJob, skill: Skill, style: Proposer, scrub: Scrubber) -> None:
        self._job, self._skill, self._style, self._scrub = job, skill, style, scrub
        self._sent: set[tuple[str, str]] = set()

    async def __call__(self, task: Task, prompts: Sequence[str]) -> list[Case]:
        job, style = self._job, self._style
        self._sent.update((task.id, prompt) for prompt in prompts)
        if len(self._sent) > style.errands:
            raise InputError(f"proposer {style.name} sent more than its {style.errands} errands")
        errands = [_errand(task, prompt) for prompt in prompts]
        rollouts = await job.rollouts(requests_under(job, self._skill, errands, "errand"))
        cases = [Case(job.run.store.messages(r.key), 0) for r in rollouts if r.score is not None]
        for case in cases:
            self._scrub.read_messages(case.messages)
        return cases


def _errand(task: Task, prompt: str) -> Task:
    """The task's workspace and tools, with nothing of what it asks. No interrupt is approved."""
    return Task(
        prompt,
        verifier=_unchecked,
        files=task.files,
        setup=task.setup,
        tools=task.tools,
        image=task.image,
        environment=task.environment,
        max_turns=min(task.max_turns, _MOST_TURNS),
        timeout=task.timeout,
    )


def _unchecked(attempt: Attempt) -> float:
    return 0
