"""SkillOpt as a method for the runner."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.graphs.forecast import Forecast, Outlook
from openclaw_skill.graphs.method import Builder, Job
from openclaw_skill.graphs.naming import name_record, named
from openclaw_skill.graphs.result import Result
from openclaw_skill.graphs.skillopt.cases import Evidence
from openclaw_skill.graphs.skillopt.combining import ByEvidence, ByOptimizer
from openclaw_skill.graphs.skillopt.context import Combiner, SkillOptSetup
from openclaw_skill.graphs.skillopt.departures import DEPARTURES
from openclaw_skill.graphs.skillopt.forecast import skill_tokens, training
from openclaw_skill.graphs.skillopt.graph import build
from openclaw_skill.graphs.skillopt.naming import described
from openclaw_skill.graphs.skillopt.spending import gate_cost, smallest_budget
from openclaw_skill.graphs.skillopt.start import starting_skill
from openclaw_skill.models import model_name
from openclaw_skill.rollouts import Json, Run
from openclaw_skill.skills import Skill
from openclaw_skill.skills.saving import save_document
from openclaw_skill.tasks import TaskSet
from openclaw_skill.tasks.verifiers import normalise

REPORT_FORMAT = 1


@dataclass(frozen=True)
class SkillOpt(SkillOptSetup):
    name = "optimize"
    new_name: str | None = None

    @property
    def combiner(self) -> Combiner:
        return ByEvidence() if self.settings.screen else ByOptimizer()

    def describe(self, job: Job[Self]) -> Json:
        job.run.model(self.optimizer, "optimizer")
        traces = [([m.text for m in e.messages], e.score, e.feedback) for e in self.evidence]
        return {
            "optimizer": model_name(self.optimizer),
            "preset": self.preset,
            "settings": self.settings.model_dump(),
            "proposers": {style.name: fingerprint(style) for style in self.proposers},
            "evidence": fingerprint(traces),
            "approval": self.approval,
            **name_record(self.new_name, _taken(job)),
        }

    def graph(self) -> Builder:
        return build(DEPARTURES)

    def least_rollouts(self, job: Job[Self]) -> int:
        return smallest_budget(gate_cost(job))

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        return self.tested(job, training(job, outlook), skill_tokens(self))

    def prepare(self, job: Job[Self]) -> Job[Self]:
        method = replace(self, evidence=_without_held_out(self.evidence, job.tasks))
        return replace(job, method=method, skills=[_initial(job)])

    def best(self, job: Job[Self], outcome: Json) -> Sequence[Skill]:
        best = job.run.store.skill(outcome["skill"])
        return job.skills if best.content == _initial(job).content else named([best], self.new_name)

    async def conclude(self, job: Job[Self], outcome: Json) -> Result:
        initial, learned = _initial(job), self.best(job, outcome)
        if learned and not job.skills:
            labelled = await described(replace(job, skills=[initial]), learned[0], _taken(job))
            learned = named([labelled], self.new_name)
        result = await super().conclude(job, {**outcome, "skills": job.keep(learned)})
        _write_outputs(job.run, result.skills[0] if result.skills else initial)
        return result


def _taken(job: Job[SkillOpt]) -> set[str]:
    return {skill.name for skill in job.agents[0].own_skills()}


def _initial(job: Job[SkillOpt]) -> Skill:
    return starting_skill(next(iter(job.skills), None), job.tasks, job.agents[0].own_skills())


def _without_held_out(evidence: Sequence[Evidence], tasks: TaskSet) -> list[Evidence]:
    """A production trace of a held-out task could carry its answer into the skill."""
    held_out = {f" {normalise(task.prompt)} " for task in (*tasks.val, *tasks.test)} if evidence else set()
    texts = (f" {normalise(' '.join(message.text for message in one.messages))} " for one in evidence)
    return [one for one, text in zip(evidence, texts, strict=True) if not any(p in text for p in held_out)]


def _write_outputs(run: Run, best: Skill) -> None:
    """The paper's two files. They hold no timings, so a resumed run writes the same bytes."""
    updates = [
        {name: value for name, value in update.items() if name not in ("tokens", "seconds")}
        for update in run.store.records("update").values()
    ]
    proposals = list(run.store.records("proposal").values())
    report = json.dumps({"format": REPORT_FORMAT, "updates": updates, "proposals": proposals}, indent=2)
    save_document(best, run.store.folder / "best_skill.md")
    (run.store.folder / "edit_apply_report.json").write_text(report, encoding="utf-8")
