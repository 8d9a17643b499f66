"""One CSRL update of 4 skills x 4 rollouts against stock GRPOTrainer, on the same random rollouts.

    python benchmarks/training.py [--json]
    python benchmarks/training.py --shape qwen3-4b      # on an H100

`speedup` is the smaller of the short and long histories'. Weights are random: time does not depend on them.
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from pathlib import Path
from statistics import median

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "TRL_EXPERIMENTAL_SILENCE": "1"}
sys.path.insert(0, str(Path(__file__).parents[1]))

import torch
from datasets import Dataset
from transformers import AutoConfig, AutoModelForCausalLM, PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from openclaw_skill.models.local.hardware import has_bfloat16
from openclaw_skill.training.rows import PolicyRollout, join_turns
from tests.models.local.tiny import tiny_tokenizer
from tests.training.groups import SGD, csrl_trainer, gradient, paper_loss, random_batch, relative_error

SKILLS = REPEATS = 4
TURNS, SKILL_TOKENS = 3, 128
HISTORIES = {"unshared": 256, "short": 256, "long": 2048}
SIZES = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads"
SHAPES = {
    # The output layer has a tenth of the weights, as in Qwen3-4B.
    "small": ("qwen3", (256, 960, 4, 4, 1), {"head_dim": 64, "vocab_size": 1536}),
    "small-hybrid": (
        "qwen3_5_text",
        (256, 960, 4, 4, 1),
        {"head_dim": 64, "vocab_size": 1536, "linear_num_key_heads": 2, "linear_num_value_heads": 4}
        | {"linear_key_head_dim": 64, "linear_value_head_dim": 64},
    ),
    "qwen3-4b": ("qwen3", (2560, 9728, 36, 32, 8), {"head_dim": 128, "vocab_size": 151_936}),
}


def make_model(shape):
    architecture, sizes, rest = SHAPES[shape]
    sizes = dict(zip(SIZES, sizes, strict=True))
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, tie_word_embeddings=True, **sizes, **rest)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        return AutoModelForCausalLM.from_config(config)


def make_group(case):
    """Every reward differs, so no rollout can be skipped for having no advantage."""
    generator = random.Random(0)

    def text(low, high):
        return [generator.randrange(256) for _ in range(generator.randint(low, high))]

    group, history = [], text(HISTORIES[case], HISTORIES[case])
    for skill in range(SKILLS):
        start = history + text(SKILL_TOKENS, SKILL_TOKENS)
        for _ in range(REPEATS):
            prompt, turns = text(len(start), len(start)) if case == "unshared" else start, []
            for _ in range(TURNS):
                reply = text(24, 72)
                turns.append((prompt, reply, [-7.0] * len(reply)))
                prompt = prompt + reply + text(16, 80)
            group.append(PolicyRollout(0, str(skill), generator.random(), join_turns(turns)))
    return group


def stock_trainer(model, group, folder, steps, bf16, rows_per_pass):
    rows = [trajectory.rows[0] for trajectory in group]
    starts = [(row, row.actions[0].start) for row in rows]
    rollouts = {
        "prompt_ids": [row.tokens[:start] for row, start in starts],
        "completion_ids": [row.tokens[start:] for row, start in starts],
        "logprobs": None,
        "env_mask": [
            [int(any(a.start <= i < a.end for a in row.actions)) for i in range(start, len(row.tokens))]
            for row, start in starts
        ],
    }
    config = GRPOConfig(
        folder,
        per_device_train_batch_size=rows_per_pass,
        gradient_accumulation_steps=len(group) // rows_per_pass,
        num_generations=len(group),
        loss_type="grpo",
        max_steps=steps,
        bf16=bf16,
        use_cpu=not torch.cuda.is_available(),
        disable_tqdm=True,
        **SGD,
    )
    trainer = GRPOTrainer(
        model,
        reward_funcs=lambda **_: [trajectory.reward for trajectory in group],
        args=config,
        train_dataset=Dataset.from_dict({"prompt": ["subtask"]}),
        processing_class=tiny_tokenizer(),
        rollout_func=lambda *_: dict(rollouts),
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


class Stopwatch(TrainerCallback):
    def __init__(self):
        self.seconds = []

    def on_step_begin(self, *_, **__):
        self.started = now()

    def on_step_end(self, *_, **__):
        self.seconds.append(now() - self.started)


def now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_megabytes():
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def time_update(options, case, side, folder):
    before = peak_megabytes()
    model, group = make_model(options.shape), make_group(case)
    bf16 = torch.cuda.is_available() or (options.bf16 and has_bfloat16())
    if side == "stock":
        trainer = stock_trainer(model, group, folder, options.steps, bf16, options.stock_rows)
    else:
        trainer = csrl_trainer(model, group, folder, max_steps=options.steps, bf16=bf16, learning_rate=1e-6)
    trainer.add_callback(watch := Stopwatch())
    trainer.train()
    seconds = median(watch.seconds[1:] or watch.seconds)
    tokens = sum(len(trajectory.rows[0].tokens) for trajectory in group)
    return {
        "seconds": round(seconds, 3),
        "tokens_computed": round(trainer.state.log_history[0].get("tokens/computed", tokens)),
        "tokens_per_second": round(tokens / seconds),
        "peak_mb": round(peak_megabytes() - before),
    }


class Gradient(TrainerCallback):
    """Keeps the last gradient, and moves the weights in its own way, so that a second update must clip."""

    def on_pre_optimizer_step(self, args, state, control, model, **_):
        self.value = gradient(model)
        model.zero_grad()
        if state.global_step == 0:
            model.model.norm.weight.data += 0.2


def gradient_of(model, batch, folder, **settings):
    trainer = csrl_trainer(model, batch, folder, **settings)
    trainer.add_callback(kept := Gradient())
    trainer.train()
    return kept.value


def sharing_error(options, folder):
    group = make_group("short")
    shared = gradient_of(make_model(options.shape), group, folder)
    unshared = gradient_of(make_model(options.shape), group, folder, pass_tokens=1)
    return {"gradient_error": relative_error(shared, unshared)}


def equation_error(options, folder):
    model, batch = make_model(options.shape), random_batch(0, subtasks=1, history=10)
    old = deepcopy(model)
    ours = gradient_of(model, batch, folder, max_steps=2, updates_per_batch=2)
    loss, clipped = paper_loss(model, old, batch)
    loss.backward()
    return {"equation_error": relative_error(ours, gradient(model)), "clipped_actions": round(clipped, 2)}


def alone(function, *arguments):
    """In a process of its own, so that peak memory is its own."""
    context = multiprocessing.get_context("fork" if torch.version.cuda is None else "spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments, folder).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--shape", choices=SHAPES, default="small")
    parser.add_argument("--steps", type=int, default=3, help="updates a side; the first is a warm-up")
    parser.add_argument("--stock-rows", type=int, default=4, choices=[1, 2, 4, 8, 16], help="rows a pass")
    parser.add_argument("--bf16", action="store_true", help="as on a GPU; errors are always in float32")
    options = parser.parse_args()

    cases = {}
    for case in HISTORIES:
        sides = {side: alone(time_update, options, case, side) for side in ("stock", "ours")}
        cases[case] = {"speedup": round(sides["stock"]["seconds"] / sides["ours"]["seconds"], 2), **sides}
        if not options.json:
            print(
                f"{case}: {cases[case]['speedup']}x\n  stock {sides['stock']}\n  ours  {sides['ours']}",
                flush=True,
            )
    summary = {"speedup": min(cases["short"]["speedup"], cases["long"]["speedup"])}
    summary |= alone(sharing_error, options) | alone(equation_error, options)
    if options.json:
        print(json.dumps({**summary, "shape": options.shape, "cases": cases}))
        return
    for name, value in summary.items():
        print(f"{name}: {value:.3g}")


if __name__ == "__main__":
    main()
