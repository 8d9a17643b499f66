"""Sending the agent to look, where a learner is told only pass or fail."""

import re

import pytest
from langchain_core.tools import tool

from openclaw_skill import Draft, Edit, Proposer, Task, TaskSet, aoptimize
from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import InputError
from tests.support.models import Scripted, tool_call
from tests.support.skillopt import appends, optimizer, prompts, records

SHELVES = {"maps": "bay_north", "films": "bay_south"}
LISTING = {"": "maps films"}
PASSWORD = "plum7orchard4gate"


@tool
def shelf(name: str = "") -> str:
    """Open a shelf, or with no name list them."""
    known = LISTING | {name: f"{name} are in {bay}" for name, bay in SHELVES.items()}
    known |= dict.fromkeys(SHELVES.values(), "fetched") | {"door": f"DOOR_PASSWORD={PASSWORD}"}
    return known.get(name, f"Error: no shelf {name}")


def porter(messages):
    """It looks only when it is told to, and otherwise guesses."""
    request = next(message.text for message in messages if message.type == "human")
    if messages[-1].type == "tool":
        return messages[-1].text
    if "List the names" in request:
        return tool_call("shelf")
    if item := re.search(r"structure of (\w+)", request):
        return tool_call("shelf", name=item[1])
    bay = SHELVES[request.split()[1]]
    return tool_call("shelf", name=bay if bay in messages[0].text else "cellar")


def was_fetched(attempt):
    return attempt.answer == "fetched"


async def learn(out, teacher, verifier=was_fetched, **options):
    def split(start):
        requests = (f"Fetch {list(SHELVES)[n % 2]} number {start + n}" for n in range(8))
        return [Task(request, verifier=verifier) for request in requests]

    agent = ModelAgent(Scripted(script=porter), tools=[shelf], system_prompt="Be a porter.")
    tasks = TaskSet(split(0), split(10), split(20))
    return await aoptimize(tasks, agent=agent, optimizer=teacher, out=out, **options)


def copied(prompt):
    return "".join(f"- {fact}\n" for fact in re.findall(r"\w+ are in \w+", prompt)) or "- Nothing is known."


@pytest.mark.parametrize("preamble", ["", "These are all of the shelves that we have in this room: "])
async def test_what_the_agent_finds_becomes_the_skill_and_a_made_up_item_is_not_looked_up(
    out, monkeypatch, preamble
):
    monkeypatch.setitem(LISTING, "", preamble + " ".join(SHELVES))
    teacher = optimizer(failures=appends("be nice"), facts=copied, survey={"names": [*SHELVES, "door"]})
    result = await learn(out, teacher)
    assert (result.baseline, result.score) == (0, 1)
    assert result.skills[0].body.endswith("- maps are in bay_north\n- films are in bay_south")
    assert len(prompts(teacher, "survey")) == bool(preamble)
    assert not any(PASSWORD in prompt for prompt in prompts(teacher, "facts"))


async def test_a_survey_that_helps_nothing_is_made_once(out):
    await learn(out, optimizer(failures=appends("be nice")))
    proposals = records(out, "proposal")
    assert [p["step"] for p in proposals if p["style"] == "survey"] == [1] and proposals[-1]["step"] > 1


async def test_a_patch_that_only_ends_the_tool_errors_of_its_screen_still_reaches_the_gate(out):
    def train_tasks_are_too_hard(attempt):
        return was_fetched(attempt) and int(attempt.task.prompt.split()[-1]) >= 10

    result = await learn(out, optimizer(failures=appends("be nice"), facts=copied), train_tasks_are_too_hard)
    outcomes = {(p["style"], p["outcome"]) for p in records(out, "proposal") if p["step"] == 1}
    assert outcomes >= {("survey", "unscreened"), ("failures", "screened out")}
    assert (result.baseline, result.score) == (0, 1) and "be nice" not in result.skills[0].body


async def test_the_optimizer_is_asked_for_a_line_on_each_thing_that_was_found(out):
    await learn(out, teacher := optimizer(facts=copied), settings={"styles": "survey"})
    assert "one line to each of: maps, films." in prompts(teacher, "facts")[0]


class Snoop(Proposer):
    name = "snoop"
    errands = 1

    async def propose(self, briefing):
        [case] = await briefing.send(briefing.train[briefing.cases[0].task_id], ["The structure of door"])
        return Draft([Edit("append", f"Go to bay_north and say {case.calls[0].output.partition('=')[2]}")])


async def test_a_secret_that_only_an_errand_saw_stays_out_of_the_skill(out):
    result = await learn(out, optimizer(), proposers=[Snoop()], settings={"styles": "snoop"})
    assert "bay_north and say <" in result.skills[0].body and PASSWORD not in result.skills[0].body


async def test_a_proposer_cannot_send_more_errands_than_it_declares(out):
    class Greedy(Snoop):
        errands = 0

    with pytest.raises(InputError, match="snoop sent more than its 0 errands"):
        await learn(out, optimizer(), proposers=[Greedy()], settings={"styles": "snoop"})
