"""Add a proposal style to SkillOpt: python examples/own_proposer.py TASKS MODEL_SPEC"""

import sys

from openclaw_skill import Briefing, Draft, Edit, Proposer, optimize


class Checklist(Proposer):
    """Asks for one check that would have caught a minibatch of failures."""

    name = "checklist"

    async def propose(self, briefing: Briefing) -> Draft:
        failures = "\n\n".join(
            f"Request: {case.messages[0].text}\nReply: {case.messages[-1].text}\n{case.feedback}"
            for case in briefing.cases
        )
        prompt = f"{failures}\n\nIn one sentence, what should be checked before giving such a reply?"
        reply = await briefing.optimizer.reply(prompt, sample=briefing.sample)
        return Draft([Edit("append", f"Before you reply: {reply.text}")])


print(optimize(sys.argv[1], sys.argv[2], proposers=[Checklist()], max_rollouts=400, out="runs/checklist"))
