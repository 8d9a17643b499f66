"""CPU time that skills add to each turn: ours against deepagents' SkillsMiddleware. Simulated model.

python benchmarks/node.py [SKILLS]
"""

import asyncio
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid

from deepagents.backends import FilesystemBackend
from deepagents.middleware.skills import SkillsMiddleware
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from tokenizers import Tokenizer

from openclaw_skill import Skill, SkillSet, skill_agent
from openclaw_skill.skills.encoder import download

THREADS, TURNS = 15, 10
FILL_CACHE = "import sys, openclaw_skill as o; o.SkillIndex(o.load_skills(sys.argv[1])).select('Hello')"


class Instant(BaseChatModel):
    prompt: list = []  # noqa: RUF012
    _llm_type = "instant"

    def _generate(self, messages, stop=None, run_manager=None, **_):
        self.prompt = messages
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Done."))])

    async def _agenerate(self, messages, stop=None, run_manager=None, **_):
        return self._generate(messages)

    def bind_tools(self, tools, **_):
        return self


def order_age(order: int) -> str:
    """Every agent has one tool, so that all three graphs have the same loop."""
    return "3 days"


def make_skills(count, rng):
    """Descriptions of 20 words, and bodies of 400. The words are English, so that they are embedded."""
    vocabulary = Tokenizer.from_file(download()[0])
    words = [word for n in range(3_000, 9_000) if (word := vocabulary.id_to_token(n)).isalpha()]

    def text(length):
        return " ".join(rng.choices(words, k=length))

    return SkillSet(Skill(f"skill-{n}", f"{text(10)}. {text(10)}.", text(400)) for n in range(count))


async def measure(folder, skills, rng, asynchronous, fitting):
    model = Instant()
    theirs = SkillsMiddleware(backend=FilesystemBackend(root_dir=folder, virtual_mode=True), sources=["/"])
    agents = {
        "bare": create_agent(model, [order_age], checkpointer=InMemorySaver()),
        "deepagents": create_agent(model, [order_age], middleware=[theirs], checkpointer=InMemorySaver()),
        "ours": skill_agent(model, [order_age], skills=folder, checkpointer=InMemorySaver()),
    }
    times, tokens = {name: [] for name in agents}, {name: [] for name in agents}
    for _ in range(THREADS):
        config = {"configurable": {"thread_id": str(uuid.uuid4())}}
        for _ in range(TURNS):
            wanted = rng.choice(skills)
            request = {"messages": " ".join(wanted.description.split()[:8]) if fitting else "Good morning"}
            for name, agent in rng.sample(list(agents.items()), 3):  # so that noise falls on all alike
                started = time.process_time()
                await agent.ainvoke(request, config) if asynchronous else agent.invoke(request, config)
                times[name].append(1000 * (time.process_time() - started))
                tokens[name].append(count_tokens_approximately(model.prompt))
                shown = {"deepagents": wanted.description, "ours": wanted.body * fitting}.get(name, "")
                assert any(shown in message.text for message in model.prompt)
    return times, tokens


def added(values, name, turns, average):
    return average(values[name][turn] - values["bare"][turn] for turn in turns)


async def main(count):
    rng = random.Random(0)
    skills = make_skills(count, rng)
    with tempfile.TemporaryDirectory() as folder:
        skills.save(folder)
        subprocess.run([sys.executable, "-c", FILL_CACHE, folder], check=True)  # as after a restart
        for asynchronous, fitting in ((False, True), (True, True), (False, False)):
            times, tokens = await measure(folder, skills, rng, asynchronous, fitting)
            turns = range(THREADS * TURNS)
            print(
                "ainvoke" if asynchronous else "invoke",
                f"(bare turn: {statistics.median(times['bare']):.1f} ms)",
            )
            print("a skill fits each request" if fitting else "no skill fits")
            for title, values, chosen, average in (
                ("first turn of the process, ms", times, turns[:1], statistics.median),
                ("first turn of a later thread, ms", times, turns[TURNS::TURNS], statistics.median),
                ("later turns, ms", times, [turn for turn in turns if turn % TURNS], statistics.median),
                ("mean of all turns, ms", times, turns, statistics.fmean),
                ("prompt tokens", tokens, turns, statistics.fmean),
            ):
                theirs, ours = (added(values, name, chosen, average) for name in ("deepagents", "ours"))
                print(f"| {title} | {theirs:,.1f} | {ours:,.1f} | {ours / theirs:.3f} |")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000))
