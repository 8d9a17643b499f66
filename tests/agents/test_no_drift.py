"""Given the same replies, a rollout and the deployed agent send the model the same prompts."""

import random

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException, tool
from pydantic import BaseModel, field_validator

from openclaw_skill import ModelAgent, StagedAgent, Task, evaluate, skill_agent
from tests.agents.test_stages import PATH, REQUEST, TONE
from tests.support.apps import add, as_sent, ask
from tests.support.models import Scripted


class Even(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def is_even(cls, number):
        if number % 2:
            raise ValueError("it is odd")
        return number


@tool(args_schema=Even)
def halve(number):
    """Halve an even number."""
    return number // 2


@tool
def order(number: int) -> str:
    """Look an order up."""
    raise ToolException("No such order.")


order.handle_tool_error, order.handle_validation_error = True, "Give a number."
CALLS = [
    ("add", {"a": 1, "b": 2}),
    ("add", {"a": "one"}),
    ("halve", {"number": 4}),
    ("halve", {"number": 3}),
    ("order", {"number": 1}),
    ("order", {}),
    ("subtract", {"a": 1}),
    ("exec", {"command": "touch sorted"}),
    ("read", {}),
]


def scripted(seed):
    """Some seeds mostly answer, some call tools, and some send little that can be read."""
    rng = random.Random(seed)
    answering, unreadable = rng.choice([0.1, 0.5]), rng.choice([0.2, 0.9])

    def script(_):
        good, bad = [], []
        for _ in range(0 if rng.random() < answering else rng.randint(1, 3)):
            name, arguments = rng.choice(CALLS)
            call = {"name": name, "id": f"call-{rng.getrandbits(40)}"}
            if rng.random() < unreadable:
                bad.append({**call, "args": rng.choice(["{", "[1]"]), "error": None})
            else:
                good.append({**call, "args": arguments})
        return AIMessage("Done.", tool_calls=good, invalid_tool_calls=bad)

    return Scripted(script=script)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("mode", ["prompt", "stages"])
def test_the_same_replies_lead_to_the_same_prompts(out, mode, seed):
    rng = random.Random(f"{mode} {seed}")
    turns, sandbox, skills = rng.randint(1, 4), rng.choice([None, "local"]), [*PATH, TONE]
    request = rng.choice([REQUEST, f"{REQUEST} Never delete anything."])
    options = {"tools": [add, halve, order], "system_prompt": rng.choice(["", "Be kind."])}
    if mode == "stages":
        options["verify"] = rng.random() < 0.7
    proven, deployed = scripted(seed), scripted(seed)
    task = Task(request, "x", setup="true" if sandbox else "", max_turns=turns)
    agent = (StagedAgent if mode == "stages" else ModelAgent)(proven, **options)
    evaluate([task], agent, skills=skills, out=out)
    graph = skill_agent(deployed, skills=skills, mode=mode, sandbox=sandbox, max_turns=turns, **options)
    ask(graph, request, sync=rng.random() < 0.5)
    assert len(proven.calls) >= (len(PATH) if mode == "stages" else 1)
    assert as_sent(deployed) == as_sent(proven)
