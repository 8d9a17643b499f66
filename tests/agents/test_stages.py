from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from openclaw_skill import Task, evaluate
from openclaw_skill.agents.skill_agent import skill_agent
from openclaw_skill.agents.stages import Plan, StagedAgent
from openclaw_skill.skills import Skill, link_path
from tests.support.apps import PDF, REFUNDS, add, as_sent, ask
from tests.support.models import Scripted, text_of, tool_call

CHECK = {"scripts/verify.sh": b"test -f sorted || { echo sorted is missing; exit 1; }"}
STEPS = [
    Skill(
        "fetch", "Copy the rows.", "Use cp.\n\n## Verification\n\nThe copy exists.\n\n## Recovery\n\nRetry."
    ),
    Skill("sort", "Sort the rows by date.", "Use sort.", CHECK),
    Skill("count", "Count the lines.", "Use wc."),
]
REQUEST = "Copy the rows of a.csv. Sort the rows by date. Count the lines."
PATH = link_path(STEPS, [REQUEST])
TONE = Skill("tone", "Style.", "Be brief.", metadata={"always": "true"})


def repairing(messages):
    if "sorted is missing" in messages[-1].text:
        return AIMessage("", tool_calls=[{"name": "exec", "args": {"command": "touch sorted"}, "id": "fix"}])
    return "Done."


def looping(messages):
    return AIMessage("", tool_calls=[{"name": "add", "args": {"a": 1, "b": 1}, "id": str(len(messages))}])


def test_a_request_is_cut_into_its_own_steps_only_when_no_sentence_is_left_over():
    assert Plan.of(REQUEST, PATH).prompts == [
        "Copy the rows of a.csv.",
        "Sort the rows by date.",
        "Count the lines.",
    ]
    for request in (
        f"{REQUEST} Never delete anything.",
        "Count the lines. Sort the rows by date. Copy the rows.",
    ):
        assert Plan.of(request, PATH).prompts[0].startswith(request)
    assert Plan.of(REQUEST, [REFUNDS, PDF]) is None


def test_each_stage_sees_its_own_skill_and_is_verified():
    model = Scripted(script=repairing)
    messages = ask(skill_agent(model, skills=PATH, mode="stages", sandbox="local"), REQUEST)["messages"]
    assert [m.text.split("\n\n")[-1] for m in messages if m.type == "human"] == [
        REQUEST,
        "The copy exists.",
        "Sort the rows by date.",
        "sorted is missing",
        "Count the lines.",
    ]
    used = [name for m in messages if m.type == "ai" for name in m.response_metadata["skills"]]
    assert used == ["fetch", "fetch", "sort", "sort", "sort", "count"]
    assert [[s.name for s in STEPS if s.body in text_of(call)] for call in model.calls] == [[n] for n in used]


def test_a_check_that_keeps_failing_is_given_up():
    model = Scripted(script=lambda _: "Done.")
    ask(skill_agent(model, skills=PATH[1:], mode="stages", sandbox="local"), REQUEST)
    assert ["is missing" in call[-1].text for call in model.calls] == [False, True, True, False]


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize(("script", "verify"), [(repairing, True), (repairing, False), (looping, True)])
def test_rollouts_and_the_deployed_agent_send_the_same(out, script, verify, sync):
    proven, deployed = Scripted(script=script), Scripted(script=script)
    skills, options = [*PATH, TONE], {"tools": [add], "verify": verify, "system_prompt": "Be kind."}
    evaluate(
        [Task(REQUEST, "x", setup="true", max_turns=2)],
        StagedAgent(proven, **options),
        skills=skills,
        out=out,
    )
    ask(
        skill_agent(deployed, skills=skills, mode="stages", sandbox="local", max_turns=2, **options),
        REQUEST,
        sync=sync,
    )
    assert len(proven.calls) >= 3
    assert as_sent(deployed) == as_sent(proven)


def test_a_staged_graph_as_the_agent_uses_the_rollouts_path_and_sandbox(out):
    async def sorted_exists(attempt):
        return float((await attempt.sandbox.exec("test -f sorted")).exit_code == 0)

    graph = skill_agent(Scripted(script=repairing), mode="stages")
    task = Task(REQUEST, setup="true", verifier=sorted_exists)
    assert evaluate([task], graph, skills=PATH, out=out).score == 1


def test_a_path_resumes_from_a_checkpoint_and_thanks_does_not_restart_it():
    def script(messages):
        return tool_call("add", a=1, b=1) if "Use sort." in messages[-1].text else "Done."

    model, saver = Scripted(script=script), InMemorySaver()
    path = [replace(skill, files={}) for skill in PATH]

    def graph(**options):
        return skill_agent(
            model, [add], skills=path, mode="stages", verify=False, checkpointer=saver, **options
        )

    ask(graph(interrupt_before=["tools"]), REQUEST, "t")
    assert len(model.calls) == 2
    state = graph().invoke(None, {"configurable": {"thread_id": "t"}})
    assert (len(model.calls), list(state["messages"][-1].response_metadata["skills"])) == (4, ["count"])
    ask(graph(), "Thanks", "t")
    assert len(model.calls) == 5
