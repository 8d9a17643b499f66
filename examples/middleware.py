"""Skills from a LangGraph store in a `create_agent` agent, changed while its thread runs.

`create_deep_agent` takes the same `middleware`.

python examples/middleware.py MODEL_SPEC
"""

import asyncio
import sys

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from openclaw_skill import Skill, SkillMiddleware, StoreSkills
from openclaw_skill.models import resolve_model

skills = StoreSkills(InMemoryStore())
agent = create_agent(
    resolve_model(sys.argv[1]), middleware=[SkillMiddleware(skills)], checkpointer=InMemorySaver()
)


async def main():
    for days in (30, 60):
        skills.save(Skill("refunds", "The refund policy.", f"Orders can be refunded for {days} days."))
        question = {"messages": "For how long can I get a refund?"}
        reply = (await agent.ainvoke(question, {"configurable": {"thread_id": "1"}}))["messages"][-1]
        print(reply.response_metadata["skills"], reply.text)


asyncio.run(main())
