from langchain.agents import create_agent
from langchain_core.tools import tool

from openclaw_skill import Task, report
from tests.support.models import Scripted, tool_call
from tests.support.talking import attempt_once

KEY = "zq8Hh3kLm29XwPp7Tt"


def test_a_key_that_a_tool_repeats_is_not_stored(out, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    monkeypatch.setenv("TOKENIZER", "forbidden")

    @tool
    def look() -> str:
        """Look."""
        return f"forbidden: {KEY}"

    model = Scripted(script=lambda said: tool_call("look") if said[-1].type == "human" else said[-1].text)
    rollout, messages = attempt_once(out, Task("Go.", "Done."), agent=create_agent(model, [look]))
    assert rollout.answer == messages[-2].text == "forbidden: ***"
    report(out)
    assert not [path for path in out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
