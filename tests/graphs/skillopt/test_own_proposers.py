"""A user's own styles are scrubbed, screened, gated and recorded like ours."""

from dataclasses import dataclass

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from openclaw_skill import Draft, Edit, FatalError, InputError, Proposer, RunStore, Task, TaskSet, aoptimize
from tests.support.models import Scripted, text_of
from tests.support.skillopt import (
    answer,
    appends,
    decisions,
    is_right,
    make_tasks,
    optimizer,
    records,
    target,
)


@dataclass
class Says(Proposer):
    text: str
    name: str = "mine"
    reads: str = "failures"

    async def propose(self, briefing):
        return Draft([Edit("append", self.text)], self.text)


ALL = "use amber use birch use cedar use delta"


async def run(out, *proposers, model=None, **settings):
    teacher, settings = optimizer(failures=appends("be nice")), {"epochs": 1, **settings}
    options = {"optimizer": teacher, "proposers": proposers, "settings": settings, "out": out}
    return await aoptimize(make_tasks(), model or target(), **options)


def outcomes(out, style):
    return [proposal["outcome"] for proposal in records(out, "proposal") if proposal["style"] == style]


@pytest.mark.parametrize("reads", ["failures", "batch"])
async def test_it_joins_the_presets_styles_and_is_scrubbed_and_screened(out, reads):
    result = await run(out, Says(f"{ALL}, ask ann.lee@acme.io", reads=reads), Says("be kind", "idle", reads))
    assert result.skills[0].body == f"{ALL}, ask <EMAIL>" and "ann.lee" not in str(records(out, "proposal"))
    assert (outcomes(out, "mine"), outcomes(out, "idle")) == (["passed"], ["screened out"])
    assert outcomes(out, "failures")


async def test_what_only_helps_train_tasks_does_not_pass_the_gate(out):
    model = Scripted(script=lambda m: answer(text_of(m)) if "train-" in text_of(m) else "wrong")
    result = await run(out, Says(ALL), model=model)
    assert decisions(out) == [("step", "rejected")] and not result.skills


async def test_named_in_the_settings_it_can_be_the_only_style(out):
    await run(out, Says(ALL), styles="mine")
    assert [proposal["style"] for proposal in records(out, "proposal")] == ["mine"]


async def test_a_general_style_is_not_shown_its_screen(out):
    briefings = []

    class Watches(Proposer):
        name, reads = "watches", "batch"

        async def propose(self, briefing):
            briefings.append(briefing)
            return Draft([])

    await run(out, Watches())
    [briefing] = briefings
    assert len(briefing.screen) == 4
    assert {case.task_id for case in briefing.cases} == briefing.train.keys() - briefing.screen


async def test_a_changed_style_is_another_job(out):
    for text in (ALL, "use amber", ALL):
        await run(out, Says(text))
    with RunStore(out) as store:
        assert len(store.jobs()) == 2


@pytest.mark.parametrize(
    ("proposers", "settings", "message"),
    [
        ([Says], {}, "list of Proposer objects"),
        ([print], {}, "list of Proposer objects"),
        ([Says("", reads="all")], {}, "failures, successes, batch"),
        ([Says("", "rule")], {}, "two proposal styles are named rule"),
        ([Says("")], {"styles": "mien"}, "bad setting styles: .* mine, not mien"),
    ],
)
async def test_a_bad_style_is_refused_before_anything_is_spent(out, proposers, settings, message):
    model = target()
    with pytest.raises(InputError, match=message):
        await run(out, *proposers, model=model, **settings)
    assert not model.calls


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "text", "must return a Draft"),
        (lambda: Draft(["text"]), "list of Edits"),
        (lambda: Draft([Edit("guide", "Only the slow update writes here.")]), "op is one of"),
    ],
)
async def test_a_bad_draft_is_refused(out, make, message):
    class Broken(Proposer):
        name = "broken"

        async def propose(self, briefing):
            return make()

    with pytest.raises(InputError, match=message):
        await run(out, Broken())


async def test_after_a_resume_a_secret_from_an_earlier_step_is_still_scrubbed(out):
    secret, stops = "plum7tree9x", [FatalError("stopped")]

    def leak_once(messages):
        return f"password={secret}" if len(messages) == 1 else answer(text_of(messages))

    class Remembers(Proposer):
        name, identity = "remembers", "1"

        async def propose(self, briefing):
            if briefing.step == 1:
                return Draft([Edit("append", "use amber")])
            if stops:
                raise stops.pop()
            return Draft([Edit("append", f"use birch, then say {secret}")])

    def split(name):
        return [
            Task(f"Job {name}-{n} about {t}", verifier=is_right) for n, t in enumerate(["amber", "birch"] * 4)
        ]

    tasks, model = TaskSet(split("a"), split("b"), split("c")), Scripted(script=leak_once)
    options = {"proposers": [Remembers()], "checkpointer": InMemorySaver(), "preset": "paper", "out": out}
    options["settings"] = {"styles": "remembers", "epochs": 2, "slow_update": False, "meta_skill": False}
    with pytest.raises(FatalError, match="stopped"):
        await aoptimize(tasks, model, **options)
    [skill] = (await aoptimize(tasks, model, **options)).skills
    assert "then say <" in skill.body and secret not in skill.body
