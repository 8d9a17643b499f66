"""A simulated collective for CSTS: agents, a synthesizer and judges whose behaviour is a table."""

import inspect
import json
import re
from dataclasses import dataclass

from langchain_core.messages import AIMessage, HumanMessage

from openclaw_skill.agents import Agent
from openclaw_skill.fingerprint import digest
from openclaw_skill.tasks import Subtask, Task
from tests.support.models import Scripted, text_of, tool_call
from tests.support.solutions import solution

CRITERIA = ("clarity", "executability", "completeness", "relevance")
_NO_DIGITS = str.maketrans("0123456789", "ghijklmnop")


@dataclass(frozen=True)
class Move:
    agent: str
    task: str
    depth: int
    skill: str | None  # its author
    history: tuple[str, ...]  # who did the earlier steps
    repeat: int


class Player(Agent):
    """Earns `policy(move)`, which may be async or raise."""

    def __init__(self, name, policy):
        self.name, self.policy, self.moves = name, policy, []

    @property
    def identity(self):
        return self.name

    async def run(self, episode):
        task, _, step = episode.task.id.partition("/")
        history = tuple(authors(episode.history))
        skill = author_of(" ".join(skill.body for skill in episode.skills))
        move = Move(self.name, task, int(step or 1) - 1, skill, history, episode.repeat)
        self.moves.append(move)
        reward = await settled(self.policy(move))
        episode.messages += [
            HumanMessage(episode.task.prompt),
            AIMessage(f"The work of <{self.name}> earns {float(reward)} this time"),
        ]


async def settled(value):
    return await value if inspect.isawaitable(value) else value


def players(policy, names="abc"):
    return [Player(name, policy) for name in names]


def authors(messages):
    return [author_of(message.text) for message in messages if isinstance(message, AIMessage)]


def author_of(text):
    return next(iter(re.findall(r"<(\w+)>", text)), None)


def earned(attempt):
    return float(attempt.answer.split()[-3])


def stepped(name="t", steps=2, family="", verifier=earned):
    parts = [Subtask(f"Do part {number} of {name}.", earned, f"part-{number}") for number in range(steps)]
    prompt = " ".join(part.prompt for part in parts)
    # Unlabelled questions are siblings of each other, so a task that should have none gets its own family.
    return Task(prompt, id=name, subtasks=parts, verifier=verifier, family=family or name)


def procedure(text):
    parts = dict.fromkeys(("inputs", "outputs", "verification", "recovery"), "as usual")
    return json.dumps({"context": "When a part is due.", "actions": [text], **parts})


def synthesizer(wait=lambda text: None):
    async def script(messages):
        text = text_of(messages)
        await settled(wait(text))
        author = author_of(text.partition("Attempt:")[2])
        return procedure(f"{re.search(r'Do part . of [^.]+', text)[0]} like <{author}>")

    return Scripted(script=script, model="synthesizer")


def judge(name="judge", marks=lambda author, task, depth: 3, prefers=lambda *_: True):
    """`marks` gives one mark for all four criteria, or four, and may be async.

    `prefers(first, second, task, depth)` says whether the first author's skill is the better.
    """

    async def script(messages):
        text = text_of(messages)
        depth, task = re.search(r"Do part (.) of ([^.]+)", text).groups()
        if text.startswith("Compare two"):
            first, second = map(author_of, text.partition("Skill A:")[2].split("Skill B:"))
            return json.dumps({"better": "A" if prefers(first, second, task, int(depth)) else "B"})
        given = await settled(marks(author_of(text), task, int(depth)))
        return json.dumps(dict(zip(CRITERIA, [given] * 4 if isinstance(given, int) else given, strict=True)))

    return Scripted(script=script, model=name)


def staff(name="staff"):
    """A synthesizer that writes useless skills, and a judge that gives every skill the same marks."""

    def script(messages):
        text = text_of(messages)
        if text.startswith("Mark a skill"):
            return json.dumps(dict.fromkeys(CRITERIA, 3))
        if text.startswith("Compare two"):
            return json.dumps({"better": "A"})
        return procedure(f"Be careful, as in case {digest(text).translate(_NO_DIGITS)}")

    return Scripted(script=script, model=name)


def shell_model(name, tasks, knows=(), needs_whole=False):
    """Does the generated steps that it `knows`, or that a worked example shows. It can be `staff` too.

    With `needs_whole`, a request of several steps needs one example that shows them all.
    """
    steps = [(step, task) for task in tasks for step in task.subtasks]

    def script(messages):
        if "matches this schema" in messages[-1].text:
            return staff().script(messages)
        if messages[-1].type == "tool":
            return "Done."
        request = messages[-1].text.rpartition("```")[2].strip()
        whole = [(step, task) for step, task in steps if task.prompt == request]
        asked = whole or [(step, task) for step, task in steps if step.prompt == request][:1]
        examples = re.findall(r"Example request: (.*)", text_of(messages))
        shown = [{step.name for step, _ in steps if step.prompt in example} for example in examples]
        if needs_whole:
            shown = [names for names in shown if len(names) >= len(asked)]
        able = set(knows).union(*shown)
        commands = [solution(task, step.name) for step, task in asked if step.name in able]
        return tool_call("exec", command="\n".join(commands) or "true")

    return Scripted(script=script, model=name)
