"""Learn a skill inside the graph that will use it. The running graph picks it up when it is saved.

python examples/optimize_own_graph.py MODEL_SPEC [OPTIMIZER_SPEC]
"""

import sys
from pathlib import Path

from langgraph.graph import START, MessagesState, StateGraph

from openclaw_skill import Task, optimize, skill_agent

FOLDER = Path("runs/own-graph")
WORDS = "apple river candle window garden silver button pillow rocket meadow violin tunnel"


def tidy(state: MessagesState) -> dict:
    request = state["messages"][-1]
    return {"messages": request.model_copy(update={"content": " ".join(request.text.split())})}


(FOLDER / "deployed").mkdir(parents=True, exist_ok=True)
worker = skill_agent(sys.argv[1], skills=FOLDER / "deployed")
app = StateGraph(MessagesState).add_sequence([tidy, ("worker", worker)]).add_edge(START, "tidy").compile()

# Scored by exact match, so a model that chats around its answer fails.
tasks = [Task(f"{verb}  {word}", word) for verb in ("Say", "Repeat", "Echo") for word in WORDS.split()]
result = optimize(tasks, agent=app, optimizer=sys.argv[-1], out=FOLDER, max_rollouts=200)
print(result)

result.skills.save(FOLDER / "deployed")
reply = app.invoke({"messages": "Say lantern"})["messages"][-1]
print(reply.response_metadata["skills"], reply.text)
