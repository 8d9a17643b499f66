"""A proposal style for hand-written skills, whose fault is often one wrong line."""

from collections.abc import Sequence

from openclaw_skill.graphs.skillopt.proposers import Briefing, Draft, Proposer
from openclaw_skill.skills.edits import Edit
from openclaw_skill.skills.words import words

_LINES_A_ROUND = 4


class Deletion(Proposer):
    """Takes out one line, those that share most words with the failed replies first."""

    name = "deletion"
    weight = 4
    needs_model = False

    async def propose(self, briefing: Briefing) -> Draft:
        body = briefing.skill.body
        lines = [
            line for line in body.splitlines() if words(line) and line[0] != "#" and body.count(line) == 1
        ]
        if len(lines) < 2:  # without its only line, a skill is better removed
            return Draft([])
        said = {
            word for case in briefing.cases for word in words(f"{case.messages[-1].text} {case.feedback}")
        }
        lines.sort(key=lambda line: -len(said.intersection(words(line))))
        turn = (briefing.step - 1) * _LINES_A_ROUND + briefing.number
        line = lines[turn % len(lines)]
        return Draft([Edit("delete", anchor=line if body.endswith(line) else f"{line}\n")])

    def most(self, styles: Sequence[Proposer], wins: float, tries: int) -> float:
        return _LINES_A_ROUND
