from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from openclaw_skill.tasks import Rubric, Task
from openclaw_skill.tasks.reference import reference_of
from openclaw_skill.tasks.suites.grading import PINCHBENCH_1, Grading
from openclaw_skill.tasks.suites.judge import Judge
from openclaw_skill.tasks.transcript import count_tokens, render_transcript
from tests.support.models import tool_call


def test_tool_output_goes_before_the_request_and_the_deliverable():
    request, report, reply = ("ask " * 500).strip(), ("find " * 600).strip(), ("say " * 300).strip()
    reads = [tool_call("read", path="log"), ToolMessage("x" * 9000, tool_call_id="c")] * 30
    write = [tool_call("write", content=report, path="report.md"), ToolMessage("ok", tool_call_id="c")]
    text = render_transcript([HumanMessage(request), *reads, *write, *reads, AIMessage(reply)], 2400)
    assert count_tokens(text) <= 2400 and "turns left out" in text
    assert request in text and report in text and reply in text


def test_an_aside_is_brief_however_much_room_there_is():
    messages = [HumanMessage("Go"), AIMessage("plan " * 200, name="planner"), AIMessage("work " * 200)]
    text = render_transcript(messages, 9000, lambda message: message.name == "planner")
    assert "Another step: plan" in text and text.count("plan") < 40 and text.count("work") == 200


def test_a_reference_is_the_answer_and_the_rubric():
    task = Task("Greet", "Hello", verifier=Rubric(["Is polite", "Is short"]))
    assert reference_of(task) == "Correct answer: Hello\nRubric: Is polite; Is short"
    assert reference_of(Task("Tidy up")) == ""
    graded = Grading(None, Judge("Greet", "It says hello.", "- Polite", PINCHBENCH_1.evidence))
    assert (
        reference_of(Task("Greet", verifier=graded)) == "Expected behaviour: It says hello.\nRubric: - Polite"
    )
