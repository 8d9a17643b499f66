"""A thread's earlier text stays as it was while its skills come and go."""

from dataclasses import replace
from itertools import pairwise

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from openclaw_skill import Task, evaluate, skill_agent
from openclaw_skill.agents import sources
from openclaw_skill.agents.sources import FolderSkills
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.skills.room import FIRM_ROOM
from tests.support.apps import PDF, REFUNDS, add, as_sent, ask
from tests.support.models import Scripted, text_of, tool_call

WEATHER = Skill("weather", "Forecast the weather.", "Say whether it will rain.")


def talk(skills, *requests, tools=(), script=lambda _: "Done."):
    model = Scripted(script=script)
    graph = skill_agent(model, tools, skills=skills, checkpointer=InMemorySaver(), system_prompt="Be kind.")
    for request in requests:
        request() if callable(request) else ask(graph, request, "thread")
    return [[message.text for message in call] for call in model.calls]


def only_grows(prompts):
    return all(later[: len(earlier)] == earlier for earlier, later in pairwise(prompts))


def test_a_later_skill_goes_in_front_of_its_request_and_one_that_is_left_is_withdrawn():
    prompts = talk([REFUNDS, WEATHER], "Refund my order", "Forecast the weather", "Yes", "Refund my order")
    gone, back = (
        "[The earlier instructions for this no longer apply: ",
        "[The earlier instructions for this apply again: ",
    )
    assert only_grows(prompts)
    assert [text for text in prompts[-1] if text != "Done."] == [
        f"Be kind.\n\n{REFUNDS.body}",
        "Refund my order",
        f"{gone}{REFUNDS.description}]\n\n{WEATHER.body}\n\nForecast the weather",
        "Yes",
        f"{gone}{WEATHER.description}]\n{back}{REFUNDS.description}]\n\nRefund my order",
    ]


def test_each_turn_looks_through_the_folder_once(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_SETTLING_NANOSECONDS", 0)  # a file this new would be read again
    folder, looks, read = SkillSet([REFUNDS, WEATHER]).save(tmp_path), [], FolderSkills.read
    monkeypatch.setattr(FolderSkills, "read", lambda source: looks.append(source) or read(source))
    talk(folder, "Refund my order", looks.clear, "Forecast the weather", "Refund my order")
    assert len(looks) == 2


def test_a_skill_that_joins_the_folder_changes_nothing_earlier(tmp_path):
    folder = SkillSet([PDF, WEATHER]).save(tmp_path)
    prompts = talk(folder, "Refund my order", lambda: SkillSet([REFUNDS]).save(folder), "Refund my order")
    assert only_grows(prompts)
    assert prompts[-1][-1] == f"{REFUNDS.body}\n\nRefund my order"


def test_a_skill_that_was_shortened_stays_so():
    long = replace(WEATHER, body="Look at the sky. " * 4_000)
    prompts = talk([long, REFUNDS], "Forecast the weather", "Go on", tools=[add])
    assert "Only the start" in prompts[0][0]
    assert only_grows(prompts)


def test_skills_that_no_longer_apply_cannot_fill_the_context():
    topics = ("tennis", "baking", "astronomy", "plumbing", "poetry", "taxes", "gardening", "chess")
    skills = [Skill(topic, f"Advise on {topic}.", f"About {topic}. " * 700) for topic in topics]
    prompts = talk(skills, *(f"Advise me on {topic}" for topic in topics))
    assert all(f"About {topic}." in prompt[-1] for topic, prompt in zip(topics[1:], prompts[1:], strict=True))
    assert sum(map(len, prompts[-1])) < 1.5 * FIRM_ROOM < sum(len(skill.body) for skill in skills)


def test_the_files_of_an_earlier_skill_can_still_be_read():
    def script(messages):
        if messages[-1].text.endswith("Refund my order"):
            return tool_call("read_skill_file", skill="pdf", file="references/flags.md")
        return "Done."

    prompts = talk([PDF, REFUNDS], "Merge the PDF documents", "Refund my order", tools=[add], script=script)
    assert prompts[-1][-1] == "Pass --linearize."


@pytest.mark.parametrize("kind", ["history", "followups"])
def test_a_conversation_is_deployed_as_it_was_proven(out, kind):
    proven, deployed = Scripted(script=lambda _: "Done."), Scripted(script=lambda _: "Done.")
    history = [HumanMessage("Hello"), AIMessage("Hi.")] if kind == "history" else []
    followups = ["Yes, go on"] if kind == "followups" else []
    task = Task("Refund my order", "x", history=history, followups=followups)
    evaluate([task], proven, skills=[REFUNDS, PDF], out=out)
    graph = skill_agent(deployed, skills=[REFUNDS, PDF], checkpointer=InMemorySaver())
    for messages in ([*history, task.prompt], *followups):
        graph.invoke({"messages": messages}, {"configurable": {"thread_id": "thread"}})
    assert REFUNDS.body in text_of(proven.calls[-1])
    assert as_sent(deployed) == as_sent(proven)
