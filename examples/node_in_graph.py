"""A skill-aware worker as one node of an existing graph.

python examples/node_in_graph.py MODEL_SPEC
"""

import sys

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from openclaw_skill import Skill, skill_agent

# Usually a folder, such as the one that `result.skills.save("skills/")` wrote.
SKILLS = [
    Skill("refunds", "Decide whether an order can be refunded.", "Refund orders that are under 30 days old."),
    Skill("delivery", "Find out when a parcel will be delivered.", "Parcels arrive 5 days after the order."),
]


class Ticket(MessagesState):
    urgent: bool


def triage(ticket: Ticket) -> dict:
    return {"urgent": "!" in ticket["messages"][-1].text}


def order_age(order: int) -> str:
    """How long ago an order was placed."""
    return f"Order {order} is 3 days old."


builder = StateGraph(Ticket)
builder.add_node("triage", triage)
builder.add_node("worker", skill_agent(sys.argv[1], tools=[order_age], skills=SKILLS))
builder.add_edge(START, "triage").add_edge("triage", "worker")
graph = builder.compile(checkpointer=InMemorySaver())

for request in ("When will parcel 17 be delivered?", "Too slow, I want a refund!"):
    ticket = graph.invoke({"messages": request}, {"configurable": {"thread_id": "ticket-1"}})
    reply = ticket["messages"][-1]
    print(f"urgent: {ticket['urgent']}, skills: {reply.response_metadata['skills']}\n{reply.text}")
