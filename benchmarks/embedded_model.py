"""The embedded model against transformers' `generate_batch` and llama.cpp, on requests with a shared prefix.

    python benchmarks/embedded_model.py [--model HUB_ID] [--gguf FILE] [--llama-server PROGRAM]

Every side is loaded and warmed up before the clock starts, and starts with no prefix cached. A peer is run
with several settings, and its best counts. The clock is CPU time, so set OMP_NUM_THREADS=1.
"""

import argparse
import asyncio
import json
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import requests
import torch
from transformers import AutoModelForCausalLM, ContinuousBatchingConfig, GenerationConfig

from openclaw_skill.models.local import ChatLocal
from openclaw_skill.models.local.hardware import has_bfloat16

PAGE_SIZES, SLOTS = (32, 256), (1, 4, 16)
TOPICS = [
    *("tides", "glaciers", "bread", "chess", "bees", "bridges", "comets", "violins"),
    *("deserts", "trains", "volcanoes", "owls", "glass", "maps", "coffee", "clocks"),
]
RULES = [
    "Write for a curious reader who is new to the subject.",
    "Start with the most important fact, and then explain why it is so.",
    "Prefer short words and sentences, and give an example where one helps.",
    "Do not guess at numbers or dates that you are not sure of.",
]
INSTRUCTIONS = "\n".join(f"{n + 1}. {RULES[n % len(RULES)]}" for n in range(28))


def timed(work, clock=time.process_time):
    started = clock()
    return work(), clock() - started


def embedded(name, limit):
    """The prompts, then the replies and the seconds."""
    chat = ChatLocal(model=name, engine="embedded", max_tokens=limit, return_token_ids=True)
    chat.invoke("Hello", max_tokens=2)
    chat.reset_cache()
    asked = [[("system", INSTRUCTIONS), ("user", f"Write a paragraph about {topic}.")] for topic in TOPICS]

    async def ask_all():
        return [reply.response_metadata for reply in await asyncio.gather(*map(chat.ainvoke, asked))]

    replies, seconds = timed(lambda: asyncio.run(ask_all()))
    return [one["prompt_token_ids"] for one in replies], ([one["token_ids"] for one in replies], seconds)


def generate_batch(model, prompts, limit, page_size):
    """A pass reads one prompt's worth of tokens, so that later requests find its pages."""
    settings = ContinuousBatchingConfig(
        page_size=page_size,
        num_blocks=12_288 // page_size,
        max_batch_tokens=len(prompts[0]),
        auto_switch_to_flash=False,
    )

    def generate(prompts, limit):
        config = GenerationConfig(
            max_new_tokens=limit, do_sample=False, eos_token_id=model.config.eos_token_id
        )
        return [
            output.generated_tokens for output in model.generate_batch(prompts, config, settings).values()
        ]

    generate([prompts[0][:8]], 2)
    return timed(lambda: generate(prompts, limit))


def llama_cpp(program, gguf, prompts, limit, slots):
    options = {"model": gguf, "host": "127.0.0.1", "port": 0, "parallel": slots, "ctx-size": 640 * slots}
    options["threads"] = torch.get_num_threads()
    command = [
        program,
        "--offline",
        *(str(part) for name, value in options.items() for part in (f"--{name}", value)),
    ]
    with (
        tempfile.NamedTemporaryFile() as log,
        psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT) as server,
    ):
        try:
            while not (url := re.search(r"listening on (http://\S+)", Path(log.name).read_text())):
                if server.poll() is not None:
                    raise SystemExit(Path(log.name).read_text())
                time.sleep(0.2)

            def ask(prompt, limit=limit):
                body = {"prompt": prompt, "n_predict": limit, "temperature": 0, "return_tokens": True}
                return requests.post(f"{url[1]}/completion", json=body).json()["tokens"]

            ask(prompts[0][-8:], 2)
            with ThreadPoolExecutor(slots) as threads:
                return timed(lambda: list(threads.map(ask, prompts)), lambda: sum(server.cpu_times()[:2]))
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=32)
    parser.add_argument("--gguf", help="the same model for llama.cpp, which is otherwise left out")
    parser.add_argument("--llama-server", default="llama-server")
    options = parser.parse_args()

    prompts, (ours, our_seconds) = embedded(options.model, options.max_tokens)

    def show(name, replies, seconds):
        row = {"side": name, "seconds": round(seconds, 2), "tokens": sum(map(len, replies))}
        row["our_speedup"] = round(seconds / our_seconds, 1)
        print(json.dumps(row | {"identical_replies": sum(reply in ours for reply in replies)}), flush=True)

    show("embedded", ours, our_seconds)
    dtype = "auto" if has_bfloat16() else torch.float32  # emulated bfloat16 would flatter us
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype)
    for size in PAGE_SIZES:
        show(f"generate_batch, pages of {size}", *generate_batch(model, prompts, options.max_tokens, size))
    for slots in SLOTS if options.gguf else ():
        result = llama_cpp(options.llama_server, options.gguf, prompts, options.max_tokens, slots)
        show(f"llama.cpp, {slots} slots", *result)


if __name__ == "__main__":
    main()
