import asyncio
import socket
import time

import pytest
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from openclaw_skill.config import use_config
from openclaw_skill.errors import FatalError, InputError, UnreadableReply
from openclaw_skill.models import resolve_model
from openclaw_skill.models.spec import model_identity
from openclaw_skill.models.structured import parse_reply
from openclaw_skill.rollouts import Run
from tests.support.models import IMPATIENT, Scripted, text_of
from tests.support.server import ModelServer, Raw, request_text


class Count(BaseModel):
    n: int = 0


@pytest.fixture
async def run(out):
    async with Run(out, patience=IMPATIENT, concurrency=3) as opened:
        yield opened


def in_turn(*replies):
    queue = list(replies)
    return lambda _: queue.pop(0)


@pytest.mark.parametrize(
    "text", ['{"n": 2}', 'Sure {ok}:\n```json\n{"n": 2}\n```', '<think>{"n": 1}</think>{"n": 2, "x": "}"}']
)
def test_json_is_found_among_prose(text):
    assert parse_reply(AIMessage(text), Count).n == 2


@pytest.mark.parametrize("text", ["no", '{"n": "eight"}', '{"outer": [{"n": 2}, {"n"', "{" * 5000], ids=len)
def test_a_broken_reply_or_a_piece_of_one_is_refused(text):
    with pytest.raises(ValueError, match=r"JSON object|integer"):
        parse_reply(AIMessage(text), Count)


async def test_a_cut_off_reply_is_asked_for_again_once(run):
    with ModelServer(in_turn({"content": '{"n": 1}', "finish_reason": "length"}, '{"n": 2}')) as server:
        assert (await run.model(server.spec(), "optimizer").structured("Count", Count)).n == 2
    assert server.requests[0]["response_format"]["json_schema"]["schema"] == Count.model_json_schema()
    assert "cut off" in request_text(server.requests[1])


async def test_two_unreadable_replies_are_an_error_that_is_not_remembered(run):
    model = run.model(Scripted(script=in_turn("a", "b", '{"n": 3}')), "judge")
    with pytest.raises(UnreadableReply):
        await model.structured("Count", Count)
    assert (await model.structured("Count", Count)).n == 3


@pytest.mark.parametrize("described", [False, True])
async def test_a_reply_that_the_prompt_describes_gets_its_schema_only_after_a_miss(run, described):
    chat = Scripted(script=in_turn("eight", '{"n": 8}'))
    assert (await run.model(chat, "judge").structured("Count", Count, described=described)).n == 8
    assert [text_of(call).count('"properties"') for call in chat.calls] == [int(not described), 1]


async def test_a_server_without_schemas_is_asked_in_plain_text(run):
    with ModelServer(lambda request: Raw(400) if "response_format" in request else '{"n": 4}') as server:
        assert (await run.model(server.spec(), "judge").structured("Count", Count)).n == 4


async def test_retry_after_is_obeyed(run):
    with ModelServer(in_turn(Raw(429, headers={"Retry-After": "0.5"}), "ok")) as server:
        model = run.model(server.spec(), "target")
        await run.models.ready()
        started = time.monotonic()
        assert (await model.reply("hi")).text == "ok"
    assert time.monotonic() - started >= 0.5


async def test_one_limit_for_a_model_in_two_roles_and_one_call_for_equal_requests(run):
    flying = []

    async def script(_):
        flying.append(flying[-1] + 1 if flying else 1)
        await asyncio.sleep(0.05)
        flying.append(flying[-1] - 1)
        return "ok"

    chat = Scripted(script=script)
    await asyncio.gather(*(run.model(chat, role).reply(f"{role}{n % 5}") for n in range(10) for role in "ab"))
    assert max(flying) == 3
    assert len(chat.calls) == 10
    assert [row[1:3] for row in run.budget.usage.rows] == [("a", 5), ("b", 5)]


async def test_an_unknown_model_is_found_before_any_other_is_paid(run):
    with ModelServer(lambda _: "ok") as server:
        target = run.model(server.spec(), "target")
        run.model(server.spec("typo"), "optimizer")
        with pytest.raises(FatalError, match="does not know model typo"):
            await target.reply("hi")
    assert [request["model"] for request in server.requests] == ["typo"]


async def test_an_unreachable_server_is_named_without_its_password(run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        spec = f"m@http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/v1"
        with pytest.raises(FatalError, match=r"cannot reach .*127\.0\.0\.1") as caught:
            await run.model(spec, "target").reply("hi")
    assert "hunter2" not in str(caught.value)


async def test_the_openai_key_is_not_sent_to_another_server(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private-value")
    with ModelServer(lambda _: "ok") as server:
        await run.model(server.spec(), "target").reply("hi")
    assert server.keys == ["Bearer none"]


@pytest.mark.parametrize("model", ["m", "openai:m"])
@pytest.mark.parametrize("named", [None, "org-gateway"])
async def test_nor_is_the_openai_account(tmp_path, monkeypatch, model, named):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-private")
    with ModelServer(lambda _: "ok") as server:
        settings = f'model = "{model}"\nbase_url = "{server.url}"\nuse_responses_api = false\n'
        own = f'organization = "{named}"' if named else ""
        (file := tmp_path / "models.toml").write_text(f"[models.work]\n{settings}{own}")
        with use_config(file):
            await resolve_model("work").ainvoke("hi")
    [headers] = server.headers
    assert (headers["OpenAI-Organization"], headers["OpenAI-Project"]) == (named, None)


def test_a_server_is_asked_once_for_each_call_whichever_loop_makes_it():
    with ModelServer(lambda _: "ok") as server:
        for _ in range(3):
            assert asyncio.run(resolve_model(server.spec()).ainvoke("hi")).content == "ok"
    assert len(server.requests) == 3


def test_a_spec_that_names_no_provider_lists_the_forms():
    with pytest.raises(InputError, match="unknown model 'nonsense': write provider:model"):
        resolve_model("nonsense")


def test_settings_and_address_are_identity_but_the_key_is_not():
    def identity(**changes):
        return model_identity(
            ChatOpenAI(**{"model": "m", "api_key": "a", "base_url": "http://127.0.0.1/a"} | changes)
        )

    assert identity() == identity(api_key="b", timeout=5)
    changed = [{"model": "n"}, {"temperature": 0.3}, {"base_url": "http://127.0.0.1/b"}, {}]
    assert len({identity(**change) for change in changed}) == 4


def test_the_code_of_a_users_model_is_identity_unless_it_names_its_own():
    def identity(reply):
        class Mine(SimpleChatModel):
            @property
            def _llm_type(self):
                return "mine"

            def _call(self, *_, **__):
                return reply

        return model_identity(Mine())

    assert identity("a") == identity("a") != identity("b")
