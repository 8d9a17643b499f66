import socket

import pytest
from genai_prices import Usage as Listed
from genai_prices import calc_price
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage
from langchain_ollama import ChatOllama
from langchain_openai import AzureChatOpenAI, ChatOpenAI

from openclaw_skill.models import Usage, resolve_model
from openclaw_skill.models.prices import Tariff
from openclaw_skill.models.usage import UsageRow, dollars

UNUSED = {"base_url": "http://127.0.0.1:1", "api_key": "dummy"}  # no test here makes a call


def bill(tariff, sent=1000, received=100, inputs=(), outputs=()):
    usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
    usage |= {"input_token_details": dict(inputs), "output_token_details": dict(outputs)}
    return tariff.bill("m", "target", [HumanMessage("Hi")], AIMessage("Hello", usage_metadata=usage))


@pytest.mark.parametrize(
    ("inputs", "micro_dollars"),
    [
        ({}, 1000 * 3),
        ({"cache_read": 800}, 200 * 3 + 800 * 0.3),
        ({"cache_read": 500, "cache_creation": 400}, 100 * 3 + 500 * 0.3 + 400 * 3.75),
        ({"cache_creation": 0, "ephemeral_5m_input_tokens": 400}, 600 * 3 + 400 * 3.75),
        ({"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 100}, 500 * 3 + 400 * 3.75 + 600),
        ({"cache_read": 5000}, 1000 * 0.3),
    ],
)
def test_cache_reads_and_writes_have_their_own_prices(inputs, micro_dollars, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)
    tariff = Tariff.of(ChatAnthropic(model="claude-sonnet-4-5", **UNUSED))
    assert bill(tariff, inputs=inputs).cost == pytest.approx((micro_dollars + 100 * 15) / 1e6)


def test_a_price_of_ones_own_wins_and_reasoning_is_part_of_the_output():
    price = {"input": 2, "output": 10, "cache_read": 0.5}
    tariff = Tariff.of(ChatOpenAI(model="gpt-4o", metadata={"price": price}, **UNUSED))
    row = bill(tariff, inputs={"flex_cache_read": 600, "cache_creation": 100}, outputs={"reasoning": 70})
    assert row[2:-1] == (1, 1000, 100, 600, 100, 70)
    assert row.cost == pytest.approx((400 * 2 + 600 * 0.5 + 100 * 10) / 1e6)


@pytest.mark.parametrize(
    ("make", "provider", "model"),
    [
        (lambda: resolve_model("gpt-4o@http://127.0.0.1:1/v1"), "openai", "gpt-4o"),
        (lambda: ChatOpenAI(model="anthropic/claude-haiku-4-5", **UNUSED), "anthropic", "claude-haiku-4-5"),
        (
            lambda: AzureChatOpenAI(
                azure_deployment="gpt-4o", azure_endpoint=UNUSED["base_url"], api_key="dummy", api_version="1"
            ),
            "azure",
            "gpt-4o",
        ),
    ],
)
def test_a_known_model_is_found_behind_a_gateway(make, provider, model):
    listed = calc_price(Listed(input_tokens=1000, output_tokens=100), model, provider_id=provider)
    assert bill(Tariff.of(make())).cost == float(listed.total_price) > 0


def test_an_unknown_model_has_no_cost_and_ones_own_machine_is_free():
    assert bill(Tariff.of(ChatOpenAI(model="m", **UNUSED))).cost is None
    assert bill(Tariff.of(ChatOllama(model="gpt-oss", base_url=UNUSED["base_url"]))).cost == 0


def test_many_short_calls_are_not_priced_as_one_long_one():
    tariff = Tariff.named("claude-sonnet-4-5")
    assert tariff.repriced(UsageRow("m", "target", 1000, 1_000_000, 0)).cost == pytest.approx(3)


def test_a_total_is_null_if_any_part_is():
    usage = Usage()
    usage.add("a", "target", 1, 10, 1, 0, 0, 0, 0.25)
    usage.add("b", "judge", 1, 10, 1)
    data = usage.to_json()
    assert (data["cost"], [row["cost"] for row in data["by_model"]]) == (None, [0.25, None])


def test_small_amounts_stay_visible():
    amounts = (0, 0.000012345, 0.0999, 0.05, 1234.567)
    assert list(map(dollars, amounts)) == ["$0.00", "$0.000012", "$0.10", "$0.05", "$1,234.57"]
