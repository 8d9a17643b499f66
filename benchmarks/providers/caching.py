"""What learning a skill for 10-turn tasks costs under Anthropic's caching rules. Simulated.

python -m benchmarks.providers.caching ours | gepa [--seeds 5]

For an older version, run `ours` in a folder with its `openclaw_skill` beside these `benchmarks` and `tests`.
"""

import argparse
import asyncio
import json
import re
import tempfile
from typing import Any

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from benchmarks.skillopt.clock import SimulatedLoop
from benchmarks.skillopt.gepa_peer import SimulatedGepa, run_gepa
from benchmarks.skillopt.ours import Marks, Simulated
from benchmarks.skillopt.peers import TUNED
from benchmarks.skillopt.worlds import SPLITS, WORKERS, HeldOutWorld, score_of
from openclaw_skill import ModelAgent, Task, TaskSet, aoptimize
from openclaw_skill.rollouts import Observer, RunStore
from tests.support.providers import claude
from tests.support.providers.wire import Exchange

TURNS, SECONDS_A_CALL = 10, 3
SYSTEM = "Work with care, and look before you answer. " * 91  # 1,000 tokens
PAGE = "The record goes on much as it did before. " * 48  # 500 tokens
DOLLARS_A_TOKEN = 3e-6
ROLLOUTS, GEPA_ROLLOUTS = 400, 1300


@tool
async def look(case: str, page: int) -> str:
    """Read one page of a case's record."""
    return f"{case}, page {page}. {PAGE}"


class Service:
    """The strict test server's Claude, without HTTP and on a simulated clock."""

    def __init__(self, world, loop):
        self.world, self.cache = world, claude.PromptCache(loop.time, SECONDS_A_CALL)
        self.optimizer, self.conversations = Simulated(world=world, role="optimizer"), []

    def script(self, messages):
        self.conversations.clear()
        if messages[0].type != "system":
            return self.optimizer._optimize(messages[-1].text)
        request, page = messages[1].text, len(messages) // 2
        if page == TURNS:
            return self.world.answer(messages[0].text, request)
        arguments = {"case": re.search(r"\d+", request)[0], "page": page}
        return AIMessage("", tool_calls=[{"name": "look", "args": arguments, "id": "unused"}])

    async def answer(self, body):
        reply = claude.messages_api(Exchange(self, "claude", body, ""))
        await asyncio.sleep(SECONDS_A_CALL)
        return reply["content"]

    def point(self, skill):
        """True score, rollouts, dollars, and dollars had nothing been cached."""
        billed, world = self.cache.billed, self.world
        uncached = billed.total() + (claude.OUTPUT_PRICE - 1) * billed["output"]
        dollars = (round(tokens * DOLLARS_A_TOKEN, 2) for tokens in (self.cache.cost, uncached))
        return round(world.true_score(skill), 3), world.calls["target"], *dollars


class InProcessClaude(ChatAnthropic):
    """The real package builds each request."""

    service: Any

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        content = await self.service.answer(self._get_request_payload(messages, **options))
        uses = [block for block in content if block["type"] == "tool_use"]
        calls = [{"id": use["id"], "name": use["name"], "args": use["input"]} for use in uses]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(content, tool_calls=calls))])


class LastAccepted(Observer):
    version = None

    def recorded(self, kind, record_id, data):
        if kind == "update" and data["decision"] == "accepted":
            self.version = data["candidate"]


def run_ours(world, runner):
    service = Service(world, runner.get_loop())
    model = InProcessClaude(
        model="claude-fable-5-1", base_url="http://127.0.0.1:1", api_key="none", service=service
    )
    train, val, test = (
        [Task(i.prompt, id=str(i.number), verifier=Marks(world.criteria)) for i in world.split(split)]
        for split in SPLITS
    )
    agent = ModelAgent(model, tools=[look], system_prompt=SYSTEM)
    with tempfile.TemporaryDirectory() as out:
        options = {"seed": world.seed, "out": out, "max_rollouts": ROLLOUTS + 4, "concurrency": WORKERS}
        tasks, accepted = TaskSet(train, val, test[:2]), LastAccepted()
        runner.run(aoptimize(tasks, agent=agent, optimizer=model, observers=[accepted], **options))
        with RunStore(out) as store:
            return [service.point(store.skill(accepted.version).body)]


class BilledGepa(SimulatedGepa):
    """Its rollouts are marked as LangChain's caching middleware marks them. It reflects on replies alone."""

    def __init__(self, world, runner):
        super().__init__(world)
        self.runner, self.service = runner, Service(world, runner.get_loop())

    def run(self, pairs):
        async def roll_out_all():
            slots = asyncio.Semaphore(WORKERS)
            return await asyncio.gather(*(self._roll_out(skill, item.prompt, slots) for skill, item in pairs))

        return self.runner.run(roll_out_all())

    async def _roll_out(self, skill, request, slots):
        mark = {"cache_control": {"type": "ephemeral"}}
        body = {
            "model": "claude",
            "tools": [
                {"name": look.name, "description": look.description, "input_schema": look.args, **mark}
            ],
            "system": [{"type": "text", "text": f"{SYSTEM}\n\n{skill}", **mark}],
            "messages": [{"role": "user", "content": request}],
            **mark,
        }
        async with slots:
            while (last := (content := await self.service.answer(body))[-1])["type"] == "tool_use":
                page = await look.coroutine(**last["input"])
                result = {"type": "tool_result", "tool_use_id": last["id"], "content": page}
                body["messages"] += [
                    {"role": "assistant", "content": content},
                    {"role": "user", "content": [result]},
                ]
        return score_of(last["text"], self.world.criteria), request, last["text"], ""

    def _reflect(self, text):
        reply = super()._reflect(text)
        self.service.cache.settle({"input": len(text) // 4, "output": len(reply) // 4}, ())
        return reply

    def on_valset_evaluated(self, event):
        if event["is_best_program"]:
            self.curve.append(self.service.point(event["candidate"]["skill"]))


def run_peer(world, runner):
    peer = BilledGepa(world, runner)
    best = run_gepa(world, GEPA_ROLLOUTS, peer=peer, **TUNED)["curve"][-1].skill
    return [*peer.curve, peer.service.point(best)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["ours", "gepa"])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    print("seed, then for each best skill: true score, rollouts, dollars, dollars had nothing been cached")
    for seed in range(arguments.seeds):
        with asyncio.Runner(loop_factory=SimulatedLoop) as loop_runner:
            run = run_ours if arguments.method == "ours" else run_peer
            print(seed, json.dumps(run(HeldOutWorld(seed), loop_runner)), flush=True)
