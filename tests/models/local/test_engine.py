import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch
from langchain_core.messages import HumanMessage

from openclaw_skill.errors import ModelError
from openclaw_skill.models.local import ChatLocal, engine
from openclaw_skill.models.local.context import memory_used
from openclaw_skill.models.local.runner import PACKED_ARCHITECTURES
from tests.models.local.tiny import ARCHITECTURES, generated, logprobs, tiny_model, tiny_tokenizer

SHARED = "A long instruction that every one of these requests starts with. "


def together(chat, prompts, **arguments):
    """Replies to requests that all reach the engine before its next step."""
    requests = [chat._request([HumanMessage(prompt)], **arguments) for prompt in prompts]
    hold = threading.Event()
    engine._thread.submit(hold.wait)
    generations = [request.start() for request in requests]
    hold.set()
    for generation in generations:
        generation.future.result()
    return [request.message(generation) for request, generation in zip(requests, generations, strict=True)]


def record_passes(model):
    """The number of tokens in each forward pass from now on."""
    sizes = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].numel()))
    return sizes


def cached(reply):
    return reply.usage_metadata["input_token_details"]["cache_read"]


def test_every_packed_architecture_is_tested():
    assert set(PACKED_ARCHITECTURES) < set(ARCHITECTURES)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_batched_replies_with_reused_prefixes_equal_generate(architecture, monkeypatch):
    monkeypatch.setattr(engine, "STEP_TOKENS", 50)
    model = tiny_model(architecture)
    chat = ChatLocal.from_model(model, tiny_tokenizer(), max_tokens=8, return_token_ids=True)
    prompts = [SHARED + "one", SHARED + "two, and a longer one at that", SHARED + "one", "apart"]

    replies = together(chat, prompts)
    follow_up = chat.invoke([HumanMessage(prompts[1]), replies[1], HumanMessage("go on")])

    for reply in [*replies, follow_up]:
        assert reply.response_metadata["token_ids"] == generated(model, reply)
        assert reply.response_metadata["token_logprobs"] == pytest.approx(logprobs(model, reply), abs=2e-3)
    assert min(cached(replies[1]), cached(replies[2])) >= len(SHARED)
    assert cached(follow_up) >= replies[1].usage_metadata["total_tokens"] - 1


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen3_5_text"])
def test_random_trees_of_prompts_under_a_small_cache(architecture, monkeypatch):
    monkeypatch.setattr(engine, "STEP_TOKENS", 70)
    monkeypatch.setattr(engine, "MAX_RUNNING", 5)
    model, rng = tiny_model(architecture), random.Random(0)
    chat = ChatLocal.from_model(model, tiny_tokenizer(), return_token_ids=True)
    cache = chat._loaded().engine.cache
    cache.budget = 200_000
    prompts = [""]
    for _ in range(30):
        parent = rng.choice(prompts)
        prompts.append(
            parent[: rng.randint(len(parent) // 2, len(parent))] + "".join(rng.choices("abc", k=50))
        )

    for wave in (prompts[:15], prompts[15:], rng.sample(prompts, 8)):
        for reply in together(chat, wave, max_tokens=rng.randint(1, 12), temperature=0.7, seed=1):
            expected = logprobs(model, reply, temperature=0.7)
            assert reply.response_metadata["token_logprobs"] == pytest.approx(expected, abs=2e-3)

    assert 0 < engine._thread.submit(lambda: memory_used(cache.contexts)).result() <= cache.budget


def test_a_shared_prefix_is_read_once_and_nothing_is_padded(chat, model):
    passes = record_passes(model)

    replies = together(
        chat, [SHARED + letter * length for length, letter in enumerate("abcdefgh", 1)], max_tokens=1
    )

    prompts = [reply.response_metadata["prompt_token_ids"] for reply in replies]
    distinct = {tuple(prompt[: n + 1]) for prompt in prompts for n in range(len(prompt))}
    assert sum(passes) == len(distinct)
    assert len(passes) == 2


def test_a_reply_in_a_loop_takes_few_passes_and_is_not_changed(chat, model):
    with torch.no_grad():
        for layer in model.model.layers:
            layer.self_attn.o_proj.weight.zero_()  # each token now follows from the last alone
    passes = record_passes(model)

    reply = chat.invoke("loop", max_tokens=200)

    assert len(passes) < 60
    assert len(reply.response_metadata["token_ids"]) == 200
    assert reply.response_metadata["token_ids"] == generated(model, reply)


def test_forced_tokens_take_no_passes_of_their_own(chat, model):
    passes = record_passes(model)

    reply = chat.invoke("x", regex="The answer is [0-9], I am sure", max_tokens=50, return_token_ids=False)

    assert reply.content.endswith(", I am sure")
    assert len(passes) == 1


def test_a_seeded_reply_ignores_its_batch_mates(chat):
    alone = chat.invoke(SHARED, temperature=1.0, seed=5)

    replies = together(chat, ["other", SHARED, SHARED + "more"], temperature=1.0, seed=5)

    assert replies[1].content == alone.content
    assert chat.invoke(SHARED, temperature=1.0, seed=6).content != alone.content
    assert chat.invoke(SHARED, temperature=1.0).content != chat.invoke(SHARED, temperature=1.0).content


def test_samples_follow_the_models_distribution(chat):
    replies = [chat.invoke("x", temperature=0.8, seed=seed, max_tokens=1) for seed in range(300)]

    best = max(replies, key=lambda reply: reply.response_metadata["token_logprobs"])
    share = (
        sum(r.response_metadata["token_ids"] == best.response_metadata["token_ids"] for r in replies) / 300
    )
    assert share == pytest.approx(
        torch.tensor(best.response_metadata["token_logprobs"]).exp().item(), abs=0.06
    )


def test_threads_and_event_loops_of_two_models_share_one_thread(chat, model):
    other = tiny_model(seed=1)
    chats = [
        (chat, model),
        (ChatLocal.from_model(other, tiny_tokenizer(), max_tokens=6, return_token_ids=True), other),
    ]
    threads = set()
    hooks = [m.register_forward_hook(lambda *_: threads.add(threading.get_ident())) for m in (model, other)]

    def ask(i):
        asked = chats[i % 2][0]
        return asyncio.run(asked.ainvoke(f"{SHARED}{i}")) if i % 3 else asked.invoke(f"{SHARED}{i}")

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(ask, range(6)))

    assert len(threads) == 1
    for hook in hooks:
        hook.remove()
    for i, reply in enumerate(replies):
        assert reply.response_metadata["token_ids"] == generated(chats[i % 2][1], reply)


async def test_cancelling_frees_the_slot(chat, model, monkeypatch):
    monkeypatch.setattr(engine, "MAX_RUNNING", 1)
    started, cancelled = threading.Event(), threading.Event()
    model.register_forward_pre_hook(lambda *_: started.set() or (cancelled.wait() and None))
    passes = record_passes(model)
    endless = asyncio.create_task(chat.ainvoke("x", regex="[a-z]{3000}", max_tokens=3000))
    await asyncio.to_thread(started.wait)

    endless.cancel()
    await asyncio.wait([endless])
    cancelled.set()
    await chat.ainvoke("y", max_tokens=1)

    assert len(passes) == 2


def test_a_failed_step_fails_its_requests_and_the_engine_goes_on(chat, model):
    expected = chat.invoke(SHARED).content

    def run_out_of_memory(*_):
        raise MemoryError

    with model.lm_head.register_forward_hook(run_out_of_memory):
        generations = [chat._request([HumanMessage(text)]).start() for text in "ab"]
        wait([generation.future for generation in generations])

    assert all(isinstance(generation.future.exception(), ModelError) for generation in generations)
    assert chat.invoke(SHARED).content == expected


def test_broken_weights_are_an_error_not_a_reply(chat, model):
    with torch.no_grad():
        model.lm_head.weight[3] = torch.nan

    with pytest.raises(ModelError, match="NaN"):
        chat.invoke("x")
