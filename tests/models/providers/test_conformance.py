"""Each provider's real package against a server that enforces that provider's documented rules."""

from itertools import pairwise

import pytest

from tests.support.providers import work
from tests.support.providers.catalogue import OFFERS

pytestmark = pytest.mark.parametrize("name", OFFERS)


@pytest.fixture
def model(server, name):
    yield OFFERS[name].model(server)
    if OFFERS[name].learns:
        assert all(
            "/v1/responses" in text or "reasoning_content" in text or "response_format" in text
            for text in server.refusals
        )
    else:
        assert server.refusals == []


def test_a_tool_task(server, model, out):
    result = work.tool_task(model, out)
    assert (result.score, result.scored, result.usage["calls"]) == (1, 2, 6)


def test_a_tree_search(server, model, out):
    result = work.tree([model], out)
    assert [(tree.status, len(tree.path)) for tree in result.trees] == [("verified", 2)]


def test_an_optimization(server, model, out):
    result = work.optimization(model, out)
    assert (result.baseline, result.score) == (0, 1)


def test_a_deployed_thread_whose_skills_change(server, model):
    replies = work.thread(model)
    assert [reply.text for reply in replies[:3]] == ["3", "7", "11"]
    assert [list(reply.response_metadata["skills"]) for reply in replies] == [
        [],
        ["refunds"],
        ["pdf"],
        ["pdf"],
    ]
    texts = [[message.text for message in conversation] for conversation in server.conversations]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(texts))
