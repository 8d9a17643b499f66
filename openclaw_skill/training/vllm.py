"""vLLM in place of the embedded model's engine. Prompts and tool calls are written and read as ever.

Each process asks on its own, token ids in and out. TRL's `generate` would make all processes take each
turn together when there is a server, and rollouts differ in their number of turns.
"""

import queue
from collections.abc import Iterator, Sequence
from concurrent.futures import InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Self

import torch
from openai import OpenAI

from openclaw_skill.errors import ModelError
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.models.local.generation import Generation
from openclaw_skill.redaction import describe

SERVER_REQUESTS = 256
# Left unsaid, these would come from the model's generation_config.json.
UNFILTERED = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
Reply = tuple[Sequence[int], Sequence[float]]


class ChatVllm(ChatLocal):
    @classmethod
    def like(cls, model: Any, tokenizer: Any, **settings: Any) -> Self:
        model = model.get_base_model() if hasattr(model, "get_base_model") else model
        with torch.device("meta"):
            weightless = type(model)(model.config)
        weightless.generation_config = model.generation_config
        return cls.from_model(weightless, tokenizer, **settings)

    def use(self, engine: Any, window: int | None) -> None:
        loaded = self._loaded()
        loaded.engine, loaded.window = engine, window or loaded.window
        self.reset_cache()


class _VllmEngine:
    threads: ThreadPoolExecutor

    def complete(self, generations: Sequence[Generation]) -> list[Reply]:
        raise NotImplementedError

    def answer(self, generations: Sequence[Generation]) -> None:
        try:
            for generation, (tokens, logprobs) in zip(generations, self.complete(generations), strict=True):
                ended = tokens[-1] in generation.vocabulary.end_tokens
                generation.tokens += tokens
                generation.logprobs = [float(value) for value in logprobs]
                generation.text = generation.vocabulary.decode(list(tokens[:-1] if ended else tokens))
                generation.finish_reason = "stop" if ended else "length"
                with suppress(InvalidStateError):  # the rollout was cancelled
                    generation.future.set_result(None)
        except Exception as error:  # whatever it is, the rollouts that wait must hear of it
            for generation in generations:
                generation.fail(ModelError(f"vLLM failed: {describe(error)}"))


class Colocated(_VllmEngine):
    """Generates for all the rollouts that are waiting, while the others run their tools."""

    def __init__(self, vllm: Any, device: torch.device) -> None:
        self.vllm = vllm
        self.waiting: queue.SimpleQueue[Generation] = queue.SimpleQueue()
        # A new thread would start out on GPU 0.
        start = None if device.type == "cpu" else lambda: torch.accelerator.set_device_index(device)
        self.threads = ThreadPoolExecutor(1, initializer=start)

    def submit(self, generation: Generation) -> None:
        self.waiting.put(generation)
        self.threads.submit(self._take_batch)

    def _take_batch(self) -> None:
        if batch := [self.waiting.get() for _ in range(self.waiting.qsize())]:
            self.answer(batch)

    def complete(self, generations: Sequence[Generation]) -> list[Reply]:
        _, replies, logprobs, *_ = self.vllm.generate([list(g.tokens) for g in generations], None, 1)
        return [(ids, [top[0] for top in values]) for ids, values in zip(replies, logprobs, strict=True)]


class Server(_VllmEngine):
    """A request for each turn; the server batches them."""

    def __init__(self, url: str, adapter: str | None) -> None:
        self.client = OpenAI(base_url=url.rstrip("/") + "/v1", api_key="none", max_retries=0)
        self.model = adapter or self.client.models.list().data[0].id
        self.threads = ThreadPoolExecutor(SERVER_REQUESTS)

    def submit(self, generation: Generation) -> None:
        self.threads.submit(self.answer, [generation])

    def complete(self, generations: Sequence[Generation]) -> list[Reply]:
        (generation,) = generations
        request = {
            "model": self.model,
            "prompt": generation.tokens,
            "max_tokens": generation.rules.max_tokens,
            "temperature": generation.rules.temperature,
            "stop_token_ids": sorted(generation.vocabulary.end_tokens),
            "logprobs": 0,
            "return_token_ids": True,
            **UNFILTERED,
        }
        reply: Any = self.client.post("/completions", body=request, cast_to=object)
        (choice,) = reply["choices"]
        return [(choice["token_ids"], choice["logprobs"]["token_logprobs"])]


@contextmanager
def vllm_engine(trainer: Any) -> Iterator[Colocated | Server]:
    vllm = trainer.vllm_generation
    engine: Colocated | Server
    if vllm.mode == "server":
        engine = Server(trainer.args.vllm_server_base_url, vllm.lora_name)
    else:
        engine = Colocated(vllm, trainer.accelerator.device)
    with engine.threads:
        yield engine
