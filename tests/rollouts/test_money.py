"""Cost in results, and the hard limit on it. Each test keeps the bill itself, as a provider would."""

import asyncio
import random
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage

from openclaw_skill import (
    BudgetExhausted,
    FatalError,
    InputError,
    Result,
    StopReason,
    Task,
    TaskSet,
    evaluate,
    optimize,
    skill_agent,
)
from tests.support import learnable
from tests.support.models import Scripted, text_of

TASKS = [Task(f"Say word{n}", f"word{n}", id=f"t{n}") for n in range(120)]
PRICE = {"input": 1000, "output": 1000}  # a tenth of a cent a token


class Billed(Scripted):
    max_tokens: int = 200


def billed(bills, length=lambda number: 10, name="billed", price=PRICE, flying=None):
    flying = [0] if flying is None else flying

    async def script(messages):
        text = text_of(messages)
        sent, received = len(text) // 4, length(len(bills))
        bills.append((sent * price["input"] + received * price["output"]) / 1e6)
        flying.append(flying[-1] + 1)
        await asyncio.sleep(0.002)
        flying.append(flying[-1] - 1)
        usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
        return AIMessage(learnable.reply(text), usage_metadata=usage)

    return Billed(model=name, script=script, metadata={"price": price})


def test_a_result_has_the_cost_by_model_and_role_and_says_what_was_replayed(out):
    target, writer = [], []
    models = {"model": billed(target), "optimizer": billed(writer, name="writer")}
    result = optimize(TASKS[:60], **models, out=out)
    costs = {(row["model"], row["role"]): row["cost"] for row in result.usage["by_model"]}
    assert costs == pytest.approx({("billed", "target"): sum(target), ("writer", "optimizer"): sum(writer)})
    assert (result.usage["cost"], result.usage["reused_cost"]) == (pytest.approx(sum(target + writer)), 0)
    assert f"cost: ${sum(target + writer):.2f} for" in str(result) and "optimizer writer: $" in str(result)
    assert Result.load(out).usage == result.usage
    again = optimize(TASKS[:60], **models, out=out).usage
    assert again["cost"] == again["reused_cost"] == pytest.approx(result.usage["cost"])
    assert all(row["reused_calls"] == row["calls"] for row in again["by_model"])


@pytest.mark.parametrize(
    "as_agent", [lambda model: model, skill_agent, lambda model: lambda prompt: model.invoke(prompt).text]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_limit_is_never_passed_by_more_than_one_call(out, as_agent, seed):
    """Replies are short until the limit is near, and then all at once as long as they can be."""
    rng, bills, flying = random.Random(seed), [], [0]
    turn, limit = rng.randrange(20, 60), rng.uniform(1.5, 3)
    model = billed(bills, lambda number: 200 if number > turn else 1, flying=flying)
    with pytest.raises(BudgetExhausted, match="money"):
        evaluate(TASKS, as_agent(model), max_cost=limit, concurrency=64, out=out)
    assert limit - 2 * max(bills) < sum(bills) <= limit + max(bills)
    assert max(flying) > 1


def test_a_server_that_bills_far_more_than_it_is_sent_is_held_too(out):
    bills = []
    with pytest.raises(BudgetExhausted):
        evaluate(TASKS, billed(bills, lambda _: 5000), max_cost=32, concurrency=64, out=out)
    assert len(bills) == 6


def test_a_blocking_call_from_async_code_never_waits_for_its_own_loop(out):
    model = FakeListChatModel(responses=["word"], metadata={"price": {"input": 1, "output": 1}})

    async def agent(prompt):
        return (model.invoke(prompt) if prompt[-1] in "15" else await model.ainvoke(prompt)).text

    assert evaluate(TASKS[:20], agent, max_cost=0.01, out=out).usage["calls"] == 20


@pytest.mark.parametrize("limit", [1.2, 2, 3.5])
def test_learning_stops_in_time_to_pay_for_the_final_test(out, limit):
    bills = []
    result = optimize(TASKS[:60], billed(bills), preset="paper", max_cost=limit, out=out)
    assert (result.stop_reason, result.errors) == (StopReason.MONEY, 0)
    assert result.usage["cost"] == pytest.approx(sum(bills)) and sum(bills) <= limit


def test_a_final_test_that_cannot_be_paid_for_is_not_begun(out):
    bills = []
    with pytest.raises(FatalError, match="the final test needs about"):
        optimize(TaskSet(TASKS[:10], TASKS[10:20], TASKS[20:]), billed(bills), max_cost=0.8, out=out)
    assert sum(bills) < 0.4


def test_a_higher_limit_pays_only_for_the_rest(out):
    bills = []
    model = billed(bills)
    with suppress(BudgetExhausted):
        evaluate(TASKS, model, max_cost=0.5, out=out)
    first = sum(bills)
    usage = evaluate(TASKS, model, max_cost=5, out=out).usage
    assert (len(bills), usage["reused_cost"]) == (len(TASKS), pytest.approx(first))


@pytest.mark.parametrize("role", ["model", "optimizer", "agent"])
def test_a_limit_with_no_known_price_is_refused_before_any_call(out, role):
    bills, unknown = [], learnable.learner("mystery")
    roles = {"model": billed(bills), "optimizer": billed(bills)}
    roles[role] = skill_agent(unknown) if role == "agent" else unknown
    with pytest.raises(InputError, match="price of model mystery"):
        optimize(TASKS[:60], **roles, max_cost=5, out=out)
    assert (bills, unknown.calls) == ([], [])


@pytest.mark.parametrize("limit", [0, -1, float("nan")])
def test_a_limit_is_above_zero(out, limit):
    with pytest.raises(InputError, match="max_cost must be above 0"):
        evaluate(TASKS, billed([]), max_cost=limit, out=out)


def test_rollouts_of_format_1_get_a_price_and_their_folder_the_new_format(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1", tmp_path / "moved")
    assert "$" not in str(Result.load(stored / "run"))
    model = learnable.learner("small").model_copy(update={"metadata": {"price": PRICE}})
    usage = evaluate(
        stored / "tasks", model, skills=stored / "run" / "skills", out=stored / "run", reuse=True
    ).usage
    assert usage["reused_cost"] == pytest.approx((usage["input_tokens"] + usage["output_tokens"]) / 1000)
    with closing(sqlite3.connect(stored / "run" / "run.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
    assert Result.load(stored / "run").verdict == "improved"
