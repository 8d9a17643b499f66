"""The embedded engine in 8 bits against the weights as stored: its speed, and how far its predictions move.

OMP_NUM_THREADS=1 python benchmarks/int8.py [HUB_ID]
"""

import json
import sys
import time
from pathlib import Path

import torch

from openclaw_skill.models.local import ChatLocal
from openclaw_skill.models.local.context import Feed
from openclaw_skill.models.local.engine import STEP_TOKENS

TEXT = Path(__file__).parents[1] / "docs/skillopt.md"
PROMPT_TOKENS, REPLY_TOKENS = 2048, 16


@torch.inference_mode()
def measure(name, engine):
    """The speeds, and the log-probabilities at the end of each pass of the prompt."""
    loaded = ChatLocal(model=name, engine=engine)._loaded()
    runner, tokens = loaded.engine.runner, loaded.vocabulary.encode(TEXT.read_text(encoding="utf-8"))
    context = runner.new_context()
    context.reserve(PROMPT_TOKENS + REPLY_TOKENS)

    def read(count, at_once):
        started, logits = time.process_time(), []
        for _ in range(count // at_once):
            piece = tokens[len(context.tokens) :][:at_once]
            logits += runner.run([Feed(context, piece, min(at_once, 64))])
        return round(count / (time.process_time() - started), 1), torch.cat(logits).log_softmax(-1)

    reading, logprobs = read(PROMPT_TOKENS, STEP_TOKENS)
    return {"prompt tokens a second": reading, "reply tokens a second": read(REPLY_TOKENS, 1)[0]}, logprobs


if __name__ == "__main__":
    model = next(iter(sys.argv[1:]), "ibm-granite/granite-3.3-2b-instruct")
    (stored, exact), (int8, rough) = (measure(model, engine) for engine in ("embedded", "int8"))
    divergence = (exact.exp() * (exact - rough)).sum(-1).mean().item()
    agreement = (exact.argmax(-1) == rough.argmax(-1)).float().mean().item()
    print(json.dumps({"stored": stored, "int8": int8, "mean KL": divergence, "same top token": agreement}))
