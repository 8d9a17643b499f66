"""A real program in a conversation. One is enough, since they all get it through the same relay."""

import os

import pytest

from openclaw_skill.agents.outside import outside_agent
from openclaw_skill.tasks import SimulatedUser, Task, ToolCalls
from openclaw_skill.tasks.simulated_user import STOP
from tests.support.models import Scripted, text_of, tool_call
from tests.support.talking import attempt_once


@pytest.mark.skipif("AGENT_CLIS" not in os.environ, reason="the agent programs are not installed")
def test_a_program_gets_the_history_and_the_users_answer_and_its_calls_are_checked(monkeypatch, out):
    def script(messages):
        if messages[-1].type == "tool":
            return "Made."
        is_told = all(word in text_of(messages) for word in ("zebra-file", "quagga"))
        return tool_call("exec_command", cmd="touch quagga") if is_told else "What name?"

    player = Scripted(
        script=lambda messages: STOP if "Made." in text_of(messages) else "quagga", model="user"
    )
    task = Task(
        "Go ahead.",
        history=[("user", "I need a zebra-file."), ("assistant", "Shall I make it?")],
        user=SimulatedUser("Get a file.", model=player),
        verifier=ToolCalls({"name": "exec_command", "args": {"cmd": "touch quagga"}}),
    )
    with monkeypatch.context() as patch:
        patch.setenv("PATH", os.environ["AGENT_CLIS"])
        agent = outside_agent("codex", Scripted(script=script))
    rollout, messages = attempt_once(out, task, agent=agent)
    assert (rollout.score, rollout.answer) == (1, "Made.")
    assert [m.text for m in messages if m.type == "human"] == ["I need a zebra-file.", "Go ahead.", "quagga"]
