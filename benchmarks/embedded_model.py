"""The embedded model against a plain `generate` loop, on concurrent requests with a shared prefix.

    python benchmarks/embedded_model.py --model HuggingFaceTB/SmolLM2-360M-Instruct

Both sides are loaded and warmed up before the clock starts, and the prefix cache starts empty.
"""

import argparse
import asyncio
import json
import time

import torch
from transformers import AutoModelForCausalLM

from openclaw_skill.models.local import ChatLocal
from openclaw_skill.models.local.hardware import has_bfloat16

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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=32)
    arguments = parser.parse_args()

    chat = ChatLocal(model=arguments.model, max_tokens=arguments.max_tokens, return_token_ids=True)
    chat.invoke("Hello", max_tokens=2)
    chat.reset_cache()
    requests = [[("system", INSTRUCTIONS), ("user", f"Write a paragraph about {topic}.")] for topic in TOPICS]

    async def ask_all():
        return await asyncio.gather(*map(chat.ainvoke, requests))

    started = time.perf_counter()
    replies = [reply.response_metadata for reply in asyncio.run(ask_all())]
    embedded_seconds = time.perf_counter() - started

    dtype = "auto" if has_bfloat16() else torch.float32  # emulated bfloat16 would flatter us
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype)
    model.to("cuda" if torch.cuda.is_available() else "cpu")

    def generate(prompt, limit):
        row = torch.tensor([prompt], device=model.device)
        output = model.generate(
            row, attention_mask=torch.ones_like(row), max_new_tokens=limit, do_sample=False
        )
        return output[0, len(prompt) :].tolist()

    prompts = [reply["prompt_token_ids"] for reply in replies]
    generate(prompts[0][:8], 2)
    started = time.perf_counter()
    plain = [generate(prompt, arguments.max_tokens) for prompt in prompts]
    plain_seconds = time.perf_counter() - started

    embedded = [reply["token_ids"] for reply in replies]
    result = {
        "model": arguments.model,
        "threads": torch.get_num_threads(),
        "requests": len(requests),
        "shared_tokens": next(
            i for i, column in enumerate(zip(*prompts, strict=False)) if len(set(column)) > 1
        ),
        "generate": {"seconds": round(plain_seconds, 2), "tokens": sum(map(len, plain))},
        "embedded": {"seconds": round(embedded_seconds, 2), "tokens": sum(map(len, embedded))},
        "speedup": round(plain_seconds / embedded_seconds, 1),
        "identical_replies": sum(a == b for a, b in zip(plain, embedded, strict=True)),
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
