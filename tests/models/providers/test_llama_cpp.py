"""The same work on a real llama.cpp server. So small a model is held to the protocol, and not to a score."""

import os

import pytest
from langchain_openai import ChatOpenAI

from openclaw_skill import Task, evaluate
from openclaw_skill.rollouts import RunStore
from tests.support.llama_cpp import CONTEXT, llama_server
from tests.support.providers import work

pytestmark = pytest.mark.skipif(
    "LLAMA_SERVER" not in os.environ, reason="llama.cpp is not installed: LLAMA_SERVER is not set"
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(os.environ["LLAMA_SERVER"], tmp_path_factory.mktemp("llama")) as address:
        yield address


def transcripts(out):
    """Of every rollout, none of which may have met an error."""
    with RunStore(out) as store:
        rollouts = list(store.rollouts())
        assert {rollout.error for rollout in rollouts} == {None}
        assert {rollout.stop for rollout in rollouts} <= {"done", "cut_off", "turns"}
        return [store.conversation(rollout.key) for rollout in rollouts]


def test_a_tool_task(url, out):
    result = work.tool_task(f"smol@{url}", out, concurrency=1)
    assert ["human", "ai", "tool", "ai"] in [[m.type for m in messages] for messages in transcripts(out)]
    assert result.usage["cached_tokens"] > 0


def test_a_tree_search(url, out):
    work.tree([f"smol@{url}"], out, concurrency=1, synthesize="none", pairs="off", leak_check=False)
    assert max(sum(m.type == "human" for m in messages) for messages in transcripts(out)) == 2


def test_an_optimization(url, out):
    brief = ChatOpenAI(model="smol", base_url=url, api_key="none", max_tokens=12)
    result = work.optimization(brief, out, size=2)
    assert {row["role"] for row in result.usage["by_model"]} == {"target", "optimizer"}
    assert len(transcripts(out)) >= 6


def test_a_deployed_thread_whose_skills_change(url):
    replies = work.thread(f"smol@{url}")
    assert [list(reply.response_metadata["skills"]) for reply in replies] == [
        [],
        ["refunds"],
        ["pdf"],
        ["pdf"],
    ]
    assert replies[0].text == "3"


def test_a_prompt_that_does_not_fit_is_an_overflow(url, out):
    (task,) = evaluate([Task("word " * 2 * CONTEXT, "word")], f"smol@{url}", out=out).tasks
    assert (task.score, task.error) == (0, None)
    assert "overflowed" in task.cause
