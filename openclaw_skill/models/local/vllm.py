"""vLLM in place of the embedded engine: token ids in and out, so prompts and replies are handled as ever.

It samples freely, and each `Generation` checks the tokens as they come. One that its grammar refuses is
drawn again among those allowed, which gives the same distribution as masking every draw.
"""

import itertools
import queue
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from openclaw_skill.errors import InputError, ModelError
from openclaw_skill.models.local.generation import Generation
from openclaw_skill.models.local.source import Source, skeleton
from openclaw_skill.redaction import describe

SEQUENCES = 64  # that it generates at once
LEAST_CACHE = 4 * 2**30  # with what a step needs
SERVER_REQUESTS, SERVER_RETRIES = 256, 5
MOST_LISTED = 1024  # tokens that one request may allow or ban
# Left unsaid, these would come from the model's generation_config.json.
UNFILTERED = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
_serving: list[Any] = []  # an engine that is collected ends the process groups of all


def _request(generation: Generation) -> dict[str, Any]:
    """The sampling parameters for the rest of a reply, or for the one token that was refused."""
    rules = generation.rules
    parameters = {
        "max_tokens": rules.max_tokens - len(generation.reply),
        "temperature": rules.temperature,
        "seed": generation.next_seed(),
        "stop_token_ids": sorted(generation.vocabulary.end_tokens),
        "logprobs": 0 if rules.logprobs else None,
        **UNFILTERED,
    }
    if not generation.refused:
        return parameters
    if len(allowed := generation.allowed()) <= MOST_LISTED:
        return parameters | {"max_tokens": 1, "allowed_token_ids": allowed}
    return parameters | {"max_tokens": 1, "logit_bias": dict.fromkeys(generation.refused, -100.0)}


def _fail(generations: Iterable[Generation], error: Exception) -> None:
    for generation in generations:
        generation.fail(ModelError(f"vLLM failed: {describe(error)}"))


class InProcess:
    """Drives an `LLMEngine` step by step, so that a turn joins the batch as soon as it is asked for."""

    def __init__(self, engine: Any, device: torch.device) -> None:
        self.engine = engine
        self.window: int | None = engine.model_config.max_model_len
        self.running: dict[str, Generation] = {}
        self._arrived: queue.SimpleQueue[Generation] = queue.SimpleQueue()
        self._numbers = itertools.count()
        # A new thread would start out on GPU 0.
        start = None if device.type == "cpu" else lambda: torch.accelerator.set_device_index(device)
        self.threads = ThreadPoolExecutor(1, "vllm", start)

    def submit(self, generation: Generation) -> None:
        self._arrived.put(generation)
        self.threads.submit(self._work)

    def _work(self) -> None:
        while self.running or not self._arrived.empty():
            while not self._arrived.empty():
                self._add(self._arrived.get())
            try:
                self._step()
            except Exception as error:  # whatever it is, the rollouts that wait must hear of it
                lost, self.running = self.running, {}
                _fail(lost.values(), error)
                self.threads.submit(self.engine.abort_request, list(lost))

    def _add(self, generation: Generation) -> None:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        if generation.future.done():
            return
        name, form = (
            f"turn-{next(self._numbers)}",
            {"output_kind": RequestOutputKind.DELTA, "detokenize": False},
        )
        try:
            parameters = SamplingParams(**_request(generation), **form)
            self.engine.add_request(name, {"prompt_token_ids": list(generation.tokens)}, parameters)
            self.running[name] = generation
        except Exception as error:
            _fail([generation], error)

    def _step(self) -> None:
        for output in self.engine.step() if self.running else ():
            if (generation := self.running.get(output.request_id)) is None:
                continue
            (new,) = output.outputs
            if not generation.reply:
                generation.cached_tokens = output.num_cached_tokens or 0
            logprobs = [
                top[token].logprob for token, top in zip(new.token_ids, new.logprobs or (), strict=False)
            ]
            if not generation.take(new.token_ids, logprobs) or output.finished:
                del self.running[output.request_id]
                if not output.finished:
                    self.engine.abort_request([output.request_id])
                self._add(generation)


def start_vllm(source: Source, config: Any) -> InProcess:
    """It takes half of the GPU memory that its weights leave, so that a second model has room."""
    from vllm import EngineArgs, LLMEngine
    from vllm.v1.executor import Executor

    arguments: dict[str, Any] = {
        "max_model_len": -1,
        "logprobs_mode": "processed_logprobs",
    }  # -1: all that fits
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device, (free, total) = torch.device("cuda", torch.cuda.current_device()), torch.cuda.mem_get_info()
        weights = 2 * sum(weight.numel() for weight in skeleton(config).parameters())
        arguments["gpu_memory_utilization"] = (
            min(0.9 * free, max(weights + LEAST_CACHE, (free + weights) / 2)) / total
        )
    try:
        settings = EngineArgs(source.name, revision=source.hub_revision, max_num_seqs=SEQUENCES, **arguments)
        configured = settings.create_engine_config()
        # In this process: a spawned one would run the user's script again.
        _serving.append(LLMEngine(configured, Executor.get_class(configured), log_stats=False))
    except Exception as error:  # vLLM has no one error for a model that it cannot run
        advice = 'ChatLocal(engine="embedded") does without it'
        raise InputError(f"vLLM cannot start {source.name} ({advice}): {describe(error)}") from error
    return InProcess(_serving[-1], device)


def stop_vllm(engine: Any) -> None:
    """Free a trainer's engine, unless that would take a served model's process groups with it."""
    if not _serving:
        engine.engine_core.shutdown()


class Server:
    """A request for each turn; the server batches them."""

    def __init__(self, url: str, adapter: str | None = None) -> None:
        from openai import OpenAI

        self.client = OpenAI(base_url=url.rstrip("/") + "/v1", api_key="none", max_retries=SERVER_RETRIES)
        served = self.client.models.list().data[0]
        self.model = adapter or served.id
        self.window: int | None = getattr(served, "max_model_len", None)
        self.threads = ThreadPoolExecutor(SERVER_REQUESTS)

    def submit(self, generation: Generation) -> None:
        self.threads.submit(self._answer, generation)

    def _answer(self, generation: Generation) -> None:
        try:
            while not generation.future.done():
                request = {"model": self.model, "prompt": generation.tokens, "return_token_ids": True}
                reply: Any = self.client.post(
                    "/completions", body=request | _request(generation), cast_to=object
                )
                (choice,) = reply["choices"]
                if not choice["token_ids"]:
                    raise ModelError("the server broke off its reply")
                generation.take(choice["token_ids"], (choice.get("logprobs") or {}).get("token_logprobs", ()))
        except Exception as error:  # whatever it is, the rollout that waits must hear of it
            _fail([generation], error)
