import json
import os
import subprocess
import sys

from tests.support.server import ModelServer

APP = '''
from functools import cached_property

from deepagents import create_deep_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from pydantic import BaseModel

import settings
from openclaw_skill.agents.skill_agent import skill_agent
from openclaw_skill.skills import Skill

model = ChatOpenAI(model="m", base_url=URL, api_key="none", temperature=0.1)
template = ChatPromptTemplate([("user", "Polish {text}")]) | model | RunnableLambda(lambda m: m.text * 2)


@tool
def double(number: int) -> int:
    """Double a number."""
    return number * 22


class Rules(BaseModel):
    tone: str = "calm"


class Greeter:
    GREETING = "Hello"
    LENGTH = 700
    calls = 0
    editor = ChatOpenAI(model="editor", base_url=URL, api_key="none")

    @cached_property
    def ending(self):
        return self.editor.model_name and "Farewell"

    def __call__(self, state):
        self.calls += 1
        text = self.GREETING + settings.SUFFIX + Rules().tone
        return {"messages": template.invoke({"text": text[: self.LENGTH] + self.ending})}


builder = StateGraph(MessagesState)
builder.add_node("greet", Greeter())
builder.add_node("work", skill_agent(model, [double], skills=Skill("s", "Own."), system_prompt="Be kind."))
builder.add_node("deep", create_deep_agent(model, system_prompt="Think."))
builder.add_edge(START, "greet").add_edge("work", "deep")
builder.add_conditional_edges("greet", lambda state: "work" if len(state["messages"]) < 50 else END)
graph = builder.compile(checkpointer=InMemorySaver())
'''
EDITS = [
    ("app", 'model="m"', 'model="n"'),
    ("app", "0.1", "0.2"),
    ("app", "Polish", "Shorten"),
    ("app", "text * 2", "text * 3"),
    ("app", "* 22", "* 23"),
    ("app", "Double a", "Twice a"),
    ("app", "number: int", "number: float"),
    ("app", "calm", "loud"),
    ("app", '"Hello"', '"Hi"'),
    ("app", "700", "701"),
    ("app", '"editor"', '"critic"'),
    ("app", "Farewell", "Bye"),
    ("app", "Be kind.", "Be curt."),
    ("app", "Think.", "Ponder."),
    ("app", '"Own."), ', '"Own."), mode="on_demand", '),
    ("app", "Own.", "Another deployed skill."),
    ("app", "< 50", "< 51"),
    ("app", '.add_edge("work", "deep")', ""),
    ("settings.py", "!", "??"),
]
PROBE = """
import json, sys
from pathlib import Path
from openclaw_skill.agents.own import OwnAgent

sys.dont_write_bytecode = True
sys.path.insert(0, ".")
url, app, edits = json.load(sys.stdin)

def load(place="app", old="", new=""):
    files = {"app": app, "settings.py": "SUFFIX = '!'"}
    assert old in files[place]
    for name, text in {**files, place: files[place].replace(old, new)}.items():
        Path(name).write_text(text)
    sys.modules.pop("settings", None)
    scope = {"URL": url, "__name__": "__main__"}
    exec(compile(Path("app").read_text(), "app", "exec"), scope)
    return scope["graph"]

graph = load()
same = [OwnAgent(graph).identity]
graph.invoke({"messages": "Hi"}, {"configurable": {"thread_id": "t"}})
same += [OwnAgent(graph).identity, OwnAgent(load()).identity]
print(json.dumps([[key for key, _ in same], [OwnAgent(load(*edit)).identity[0] for edit in edits]]))
"""


def test_identity_follows_code_prompts_skills_and_models_and_nothing_else(tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "double", "arguments": '{"number": 1}'}}

    def script(request):
        return {"tool_calls": [call]} if "tools" in request and len(request["messages"]) == 3 else "ok"

    def probe(seed, edits):
        result = subprocess.run(
            [sys.executable, "-c", PROBE],
            input=json.dumps([server.url, APP, edits]),
            env={**os.environ, "PYTHONHASHSEED": seed},
            cwd=tmp_path,
            text=True,
            stdout=subprocess.PIPE,
            check=True,
        )
        return json.loads(result.stdout)

    with ModelServer(script) as server:
        (same, edited), (again, _) = probe("1", EDITS), probe("2", [])
    assert same + again == [same[0]] * 6
    assert [edit for edit, key in zip(EDITS, edited, strict=True) if key == same[0]] == []
