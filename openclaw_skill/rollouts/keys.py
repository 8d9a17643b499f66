"""The key of a rollout: task, start state, skills, agent, verifier, judge, sandbox and repeat number."""

from dataclasses import fields
from operator import attrgetter

from openclaw_skill.fingerprint import digest, fingerprint
from openclaw_skill.rollouts.rollout import Request
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.task import CONVERSATION_FIELDS

_APART = ("id", "prompt", "answers", *CONVERSATION_FIELDS)
_PLAIN = (str, int, float)
_other_fields = attrgetter(*(field.name for field in fields(Task) if field.name not in _APART))


class Keys:
    """Hashes each object once per run. Between runs a verifier's code or settings may have changed."""

    def __init__(self, judge: object, sandbox: object) -> None:
        self._known: dict[int, str] = {}
        self._held: list[object] = []  # so that their ids are not reused
        self._judge, self._sandbox = fingerprint(judge), fingerprint(sandbox)

    def of(self, value: object) -> str:
        if (key := self._known.get(id(value))) is None:
            key = self._known[id(value)] = (
                self._of_task(value) if isinstance(value, Task) else fingerprint(value)
            )
            self._held.append(value)
        return key

    def of_request(self, request: Request, after_state: str | None, user_model: str) -> str:
        task, agent = request.task, request.agent
        sandbox = self._sandbox if task.needs_sandbox or agent.needs_sandbox or request.after else ""
        skills = [skill.content for skill in request.skills]
        if request.offered:  # a skill's metadata decides when it is chosen
            skills = ["offered", *(skill.version for skill in request.skills)]
        start = request.after, after_state, request.keep
        parts = self.of(task), self.of(agent), skills, request.repeat, start, self._judge, sandbox
        return digest(repr(parts) + request.measurement + user_model)

    def _of_task(self, task: Task) -> str:
        rest = [
            (value if isinstance(value, _PLAIN) else self.of(value)) if value else value is None
            for value in _other_fields(task)
        ]
        if conversation := task.conversation:
            rest.append(fingerprint(conversation))
        return digest(repr((task.id, task.prompt, task.answers, rest)))
