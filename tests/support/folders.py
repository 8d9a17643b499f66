"""A folder of skills with known effects, its tasks, and a scripted model that obeys the skills."""

from langchain_core.messages import AIMessage

from openclaw_skill import Skill, Task
from openclaw_skill.agents import Agent
from tests.support.models import Scripted, text_of

BREAD = Skill("bread", "Use when asked how to bake sourdough bread.", "HELP bread")
GUITAR = Skill("guitar", "Use when asked how to tune a guitar.", "HARM guitar")
PUPPY = Skill("puppy", "Use when asked how to train a puppy.", "Be kind.")
TAXES = Skill("taxes", "Use when asked how to file income taxes.", "Keep receipts.")
SKILLS = [BREAD, GUITAR, PUPPY, TAXES]
_ASKS = {"bread": "bake sourdough bread", "guitar": "tune a guitar", "puppy": "train a puppy"}


def tasks_on(*topics, each=12):
    return [
        Task(f"Question {n}: how do I {_ASKS[topic]}", id=f"{topic}{n}", answers=["yes"])
        for topic in topics or _ASKS
        for n in range(each)
    ]


def reply(text):
    """Right, unless a skill harms the topic. It needs help with bread."""
    topic = text.split()[-1]
    return "yes" if f"HARM {topic}" not in text and (topic != "bread" or "HELP bread" in text) else "no"


def obedient(name="obedient"):
    return Scripted(model=name, script=lambda messages: reply(text_of(messages)))


class Acting(Agent):
    """Answers with `act(episode)`, which is no part of its identity."""

    name = identity = "acting"

    def __init__(self, act, chooses_skills=False):
        self.act, self.chooses_skills = act, chooses_skills

    async def run(self, episode):
        episode.messages.append(AIMessage(self.act(episode)))


def obey(episode):
    return reply(f"{episode.skill_text} {episode.task.prompt}")
