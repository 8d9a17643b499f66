"""References are read on demand, and a skill that was only ranked has limited room."""

import random
from dataclasses import replace

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

from openclaw_skill import Skill, SkillIndex, Task, evaluate, link_path, select_skills, skill_agent
from openclaw_skill.agents import ModelAgent
from openclaw_skill.agents.prompt import render_skills
from openclaw_skill.agents.skill_reader import READER
from openclaw_skill.skills.room import DOUBTFUL_ROOM
from tests.support.apps import PDF, REFUNDS, add, as_sent, ask
from tests.support.models import Scripted, text_of, tool_call

LONG = replace(REFUNDS, body=REFUNDS.body + "\nBe fair to customers." * 2000 + "\nThe code is 7.")
VAGUE = "I want my money back for these shoes"


def reading(**arguments):
    """A model that reads one file if it is told of the tool, and answers with the last thing that it saw."""

    def script(messages):
        wants = READER in messages[0].text and messages[-1].type == "human"
        return tool_call(READER, **arguments) if wants else messages[-1].text

    return Scripted(script=script)


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize(
    ("tools", "prompt", "arguments", "result"),
    [
        ([add], "Merge the PDFs", {"skill": "pdf", "file": "references/flags.md"}, "Pass --linearize."),
        ([add], "Merge the PDFs", {"skill": "pdf", "file": "../refunds/SKILL.md"}, "no such file"),
        ([add], "Merge the PDFs", {"skill": "refunds", "file": "SKILL.md"}, "no such skill"),
        ([add], "Merge the PDFs", {"skill": "pdf"}, "Bad arguments"),
        ([], VAGUE, {"skill": "refunds", "file": "SKILL.md"}, "read again with start=30000"),
        ([], VAGUE, {"skill": "refunds", "file": "SKILL.md", "start": 30_000}, "The code is 7."),
    ],
)
def test_rollouts_and_deployed_agents_read_alike(out, sync, tools, prompt, arguments, result):
    measured, deployed = reading(**arguments), reading(**arguments)
    evaluate([Task(prompt, "x")], agent=ModelAgent(measured, tools=tools), skills=[PDF, LONG], out=out)
    reply = ask(skill_agent(deployed, tools, skills=[PDF, LONG]), prompt, sync=sync)["messages"][-1].text
    assert result in reply and result not in text_of(deployed.calls[0])
    assert len(text_of(deployed.calls[0])) < DOUBTFUL_ROOM + len(prompt)
    assert [text_of(call) for call in measured.calls] == [text_of(call) for call in deployed.calls]
    assert as_sent(measured)[1] == as_sent(deployed)[1]


def test_an_agent_with_no_tools_gets_small_references_inline_and_no_tool():
    model = reading()
    ask(skill_agent(model, skills=[PDF, LONG]), "Merge the PDFs")
    assert "--linearize" in text_of(model.calls[0]) and not model.bound_tools


def test_what_cannot_be_read_is_said_to_be_missing():
    text = select_skills([PDF, LONG])({"messages": VAGUE})["skills"]
    assert text.endswith("[Only the start of this skill is shown.]")
    toolless = GenericFakeChatModel(messages=iter(["Done."]))
    assert ask(skill_agent(toolless, skills=[PDF, LONG]), VAGUE)["messages"][-1].text == "Done."


@pytest.mark.parametrize(
    "skills",
    [[LONG], [replace(LONG, metadata={"always": "true"}), PDF], [*link_path([LONG], [VAGUE]), PDF]],
    ids=["lone", "always", "recorded"],
)
@pytest.mark.parametrize("prompt", [VAGUE, "Can this order be refunded?"])
def test_a_skill_that_was_not_guessed_is_never_cut(skills, prompt):
    assert LONG.body in select_skills(skills)({"messages": prompt})["skills"]


@pytest.mark.parametrize("seed", range(15))
def test_doubtful_skills_never_outgrow_their_room(seed):
    rng = random.Random(seed)

    def filler():
        piece = rng.choice(["Be fair. ", "公平\n", "{baseDir} ", "x"])
        return piece * rng.choice([0, 10, 300, 1000, 9000])

    skills = [
        Skill(
            f"refunds-{number}",
            REFUNDS.description,
            f"{REFUNDS.body} {filler()}",
            {f"references/{n}.md": filler().encode() for n in range(rng.choice([0, 2, 400]))},
        )
        for number in range(4)
    ]
    assert (chosen := SkillIndex(skills).select(VAGUE))
    for options in ({}, {"reader": READER}, {"files_at": None}, {"files_at": None, "reader": READER}):
        assert len(render_skills(chosen, **options).encode()) <= DOUBTFUL_ROOM


def test_a_deployed_folder_names_repeated_skills_as_loading_does(tmp_path):
    for place, body in (("a", "First."), ("b", "Second.")):
        (tmp_path / place).mkdir()
        (tmp_path / place / "SKILL.md").write_text(f"---\nname: x\nalways: true\n---\n{body}")
    assert list(select_skills(tmp_path)({"messages": "Hi"})["skill_versions"]) == ["x", "x-2"]
