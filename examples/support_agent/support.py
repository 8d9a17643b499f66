"""A support agent as it is deployed: a router, two sub-agents, and a refund that a person must approve.

SUPPORT_MODEL names its model, and SHOP_DATABASE the live shop.
"""

import os
import re
from pathlib import Path
from typing import Literal

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.graph import START, MessagesState, StateGraph
from shop import Shop

from openclaw_skill import skill_agent

MODEL = os.environ["SUPPORT_MODEL"]
ROLE = "You work in {} for an online shop. Act with your tools, then reply in one short sentence."
get_order, redirect, refund = Shop(Path(os.environ.get("SHOP_DATABASE", "shop.db"))).tools

billing = skill_agent(
    MODEL,
    [refund],
    skills=Path(__file__).parent / "skills",
    system_prompt=ROLE.format("billing"),
    middleware=[HumanInTheLoopMiddleware({"refund": True})],
)
delivery = skill_agent(MODEL, [get_order, redirect], system_prompt=ROLE.format("delivery"))


def route(state: MessagesState) -> Literal["billing", "delivery"]:
    said = " ".join(message.text for message in state["messages"] if message.type == "human")
    return "billing" if re.search("refund|money|reimburse", said, re.IGNORECASE) else "delivery"


builder = StateGraph(MessagesState).add_node("billing", billing).add_node("delivery", delivery)
graph = builder.add_conditional_edges(START, route).compile(name="support")
