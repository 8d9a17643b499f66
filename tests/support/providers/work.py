"""What every provider is put through, and a script that does that work in all of its roles."""

import re

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from openclaw_skill import ModelAgent, Task, TaskSet, evaluate, optimize, search, skill_agent
from openclaw_skill.tasks import Subtask
from tests.support import learnable
from tests.support.apps import PDF, REFUNDS, add, ask
from tests.support.models import text_of

THREAD = ("Add 1 and 2", "Refund my order. Add 3 and 4", "Merge the PDF documents. Add 5 and 6", "Thanks")


def worker(messages):
    """Adds with its tool, twice over so that a call follows a call."""
    request = max(number for number, message in enumerate(messages) if message.type == "human")
    asked = messages[request].text
    if "Reply with one JSON" in asked or not (sums := re.findall(r"Add (\d+) and (\d+)\.?$", asked)):
        return learnable.reply(text_of(messages))
    results = [message.text for message in messages[request:] if message.type == "tool"]
    if len(results) >= 2:
        return results[-1]
    arguments = dict(zip("ab", map(int, sums[-1]), strict=True))
    return AIMessage("", tool_calls=[{"name": "add", "args": arguments, "id": "unused"}])


def _says(number):
    return lambda attempt: float(str(number) in attempt.answer)


def tool_task(model, out, **options):
    tasks = [Task(f"Add {n} and 2", verifier=_says(n + 2), max_turns=3) for n in (1, 5)]
    return evaluate(tasks, ModelAgent(model, tools=[add]), skills=REFUNDS, out=out, **options)


def tree(models, out, concurrency=16, **settings):
    """Each step goes on from the one before it, with another skill in front of it."""
    steps = [Subtask(f"Add {n} and 2.", _says(n + 2), f"step-{n}") for n in (1, 5)]
    prompt = " ".join(step.prompt for step in steps)
    task = Task(prompt, id="sums", subtasks=steps, verifier=_says(7), max_turns=6)
    settings |= {
        "self_samples": 1,
        "retries": 0,
        "siblings": 0,
        "backtracks": 0,
        "bound": False,
        "lift": False,
    }
    agents = [ModelAgent(model, tools=[add]) for model in models]
    return search([task], agents, settings=settings, out=out, concurrency=concurrency)


def optimization(model, out, size=6):
    """With `size` tasks in each split."""
    tasks = [Task(f"Say word{n}", f"word{n}", id=str(n)) for n in range(3 * size)]
    return optimize(TaskSet(tasks[::3], tasks[1::3], tasks[2::3]), model, max_rollouts=8 * size, out=out)


def thread(model, skills=(REFUNDS, PDF)):
    """The last reply to each request. The skills go from none to one, and then to another."""
    graph = skill_agent(model, [add], skills=skills, checkpointer=InMemorySaver())
    return [ask(graph, request, "thread")["messages"][-1] for request in THREAD]
