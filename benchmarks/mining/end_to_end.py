"""From an agent's logs to a better skill, with a real small model: `tasks`, `optimize` and `apply`.

    AGENT_CLIS=... python -m benchmarks.mining.end_to_end FOLDER [--model HUB_ID] [--sessions N]

Claude Code writes the logs. The model sees only the conversation, and not the program's long prompt.
The user is a script that knows two house conventions.
"""

import argparse
import asyncio
import random
import re
import time
from dataclasses import replace
from pathlib import Path

from langchain_core.messages import HumanMessage

import openclaw_skill as ocs
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.tasks import Regex
from tests.support.real_logs import conversation

VERBS = ["fix", "add", "remove", "update", "speed up", "rename", "document", "retry"]
LOGGED = "login timeout, invoice export, search index, cart badge, refund email, tax rounding, image upload"
UNSEEN = "coupon expiry, stock alert, audit trail, shipping label, dark mode, price history, gift card"
SKILL = ocs.Skill("git-names", "Use for branch names and commit messages.", "Keep names short and clear.")


def jobs(subjects, count, seed):
    """Each is a request, what the house wants, and the rule as the user puts it."""
    draw = random.Random(seed)
    changes = draw.sample([f"{verb} {subject}" for verb in VERBS for subject in subjects.split(", ")], count)
    for number, change in enumerate(changes):
        ticket = draw.randrange(100, 1000)
        if number % 2:
            ask = draw.choice(
                ["Name a git branch for ticket", "What should I call the git branch for ticket"]
            )
            rule = "No, our branch names are always ops/ then the ticket number and the words, with hyphens."
            yield f"{ask} {ticket}: {change}", f"ops/{ticket}-{change.replace(' ', '-')}", rule
        else:
            ask = draw.choice(["Write a commit message for ticket", "Give me the commit message for ticket"])
            rule = "No, our commit messages are one line, and always start with [OPS-number] for the ticket."
            yield f"{ask} {ticket}: {change}", f"[OPS-{ticket}] {change.capitalize()}", rule


def pasted():
    """The simple alternative: the user writes their rules into the skill."""
    rules = [rule.removeprefix("No, o") for *_, rule in jobs(LOGGED, 2, 0)]
    return replace(SKILL, body="\n".join([SKILL.body, *(f"O{rule}" for rule in rules)]))


def checker(wanted):
    return Regex(rf"(?i)(?<![\w/]){re.escape(wanted)}(?![\w-])")


async def session(chat, folder, request, wanted, rule):
    """The user states the rule, then spells out the result, and then gives up. Returns the corrections."""
    said = []

    async def model(_):
        said.append(await chat.ainvoke(said))
        return said[-1].text

    async with conversation("claude-code", {}, folder) as say:
        for corrections, text in enumerate([request, rule, f"Still wrong. Reply with just: {wanted}"]):
            said.append(HumanMessage(text))
            await say(text, model)
            if re.search(checker(wanted).pattern, said[-1].text):
                return corrections
    return "gave up"


async def main(folder, hub_id, sessions):
    chat, logs, file = ChatLocal(model=hub_id, max_tokens=48), folder / "logs", folder / "tasks.jsonl"
    if not logs.exists():
        ends, todo = [], list(jobs(LOGGED, sessions, 0))
        for start in range(0, sessions, 8):
            ends += await asyncio.gather(*(session(chat, logs, *job) for job in todo[start : start + 8]))
        print("corrections needed:", {end: ends.count(end) for end in set(ends)}, flush=True)
    skills = ocs.SkillSet([SKILL]).save(folder / "skills")
    separate = [ocs.Task(request, verifier=checker(wanted)) for request, wanted, _ in jobs(UNSEEN, 40, 1)]
    print(await ocs.atasks(from_logs=logs, out=file, run=folder / "mining"), flush=True)
    print("before:", await ocs.aevaluate(separate, chat, skills=skills, out=folder / "before"), flush=True)
    print(await ocs.aoptimize(file, chat, skill=skills, max_rollouts=150, out=folder / "run"), flush=True)
    print(await ocs.aapply(folder / "run"), flush=True)
    print("after:", await ocs.aevaluate(separate, chat, skills=skills, out=folder / "after"))
    print("the rules pasted:", await ocs.aevaluate(separate, chat, skills=pasted(), out=folder / "pasted"))
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--sessions", type=int, default=40)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.folder, arguments.model, arguments.sessions))
