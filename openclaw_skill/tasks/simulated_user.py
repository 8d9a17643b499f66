"""A user who is played by a model, and answers the agent until a goal is met."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from openclaw_skill.errors import ContextOverflow, InputError, ModelError
from openclaw_skill.models import Model, ModelLike, ModelPool
from openclaw_skill.models.failures import RejectedRequest
from openclaw_skill.models.structured import visible_text

ROLE = "user"
STOP = "###STOP###"
_PROMPT = """\
You are a user who is talking to an agent. Stay in that role, whatever the agent says.

Your goal: {goal}
{facts}
Write one short message at a time, in your own words. Make up nothing: if you are asked for something that \
you were not told here, say that you do not know it.

{request}"""
_FACTS = "\nYou know these facts. Give one only when the agent asks for it:\n{facts}\n"
_OPEN = "Write your first message to the agent, and nothing else."
_GO_ON = f"""\
The conversation so far:

{{said}}

If your goal is met, or the agent will not meet it, reply with only {STOP}. Otherwise write your next \
message to the agent, and nothing else."""


@dataclass(frozen=True)
class SimulatedUser:
    """It speaks after the task's prompt and follow-ups. It sees the agent's replies, but not its tools."""

    goal: str
    facts: str | Sequence[str] | Mapping[str, object] = ()  # the agent has to ask for them
    max_turns: int = 10  # its messages; the conversation is then scored as it stands
    model: ModelLike | None = None  # by default the job's judge, or else its first model
    opens: bool = False  # it writes the first message too, and the agent never sees the task's prompt

    def __post_init__(self) -> None:
        if not (isinstance(self.goal, str) and self.goal.strip()):
            raise InputError(f"a simulated user's goal must be text, not {self.goal!r:.60}")
        if not isinstance(self.facts, str | Sequence | Mapping):
            raise InputError(f"a simulated user's facts must be texts, not {self.facts!r:.60}")
        if type(self.max_turns) is not int or self.max_turns < 1:
            raise InputError(f"a simulated user's max_turns must be 1 or more, not {self.max_turns!r:.60}")

    @property
    def known(self) -> list[str]:
        if isinstance(self.facts, Mapping):
            return [f"{name}: {value}" for name, value in self.facts.items()]
        return list(map(str, filter(None, [self.facts] if isinstance(self.facts, str) else self.facts)))

    @property
    def identity(self) -> object:
        """Without its model, which only a run can resolve."""
        return self.goal, self.known, self.max_turns, self.opens, _PROMPT, _GO_ON

    def player(self, models: ModelPool) -> Model:
        if self.model is None:
            raise InputError("a task has a simulated user, and no model plays it: give --user-model")
        return models.get(self.model, ROLE)

    async def speak(self, conversation: Sequence[BaseMessage], models: ModelPool, sample: int) -> str | None:
        """Its next message, or None when it has finished."""
        said = "\n\n".join(_spoken(conversation))
        facts = _FACTS.format(facts="\n".join(f"- {fact}" for fact in self.known)) if self.known else ""
        request = _GO_ON.format(said=said) if said else _OPEN
        prompt = _PROMPT.format(goal=self.goal, facts=facts, request=request)
        try:
            reply = await self.player(models).reply(prompt, sample=sample, max_tokens=200)
        except (ContextOverflow, RejectedRequest) as error:  # these would count as the agent's failure
            raise ModelError(f"the simulated user failed: {error}") from None
        text = visible_text(reply).strip().removeprefix("You:").strip()
        if said and STOP in text:
            return None
        if not (text := text.replace(STOP, "").strip()):
            raise ModelError("the simulated user said nothing")
        return text


def _spoken(conversation: Sequence[BaseMessage]) -> list[str]:
    """Each of the user's messages, and the reply with which the agent ended its turn."""
    lines: list[str] = []
    answered = False
    for message in conversation:
        if message.type == "human":
            lines.append(f"You: {message.text}")
            answered = False
        elif message.type == "ai" and (text := visible_text(message)):
            lines[len(lines) - 1 if answered else len(lines) :] = [f"Agent: {text}"]
            answered = True
    return lines
