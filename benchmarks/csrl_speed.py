"""Whole CSRL jobs, sampling included, against stock GRPOTrainer: CPU seconds and the held-out score.

    python benchmarks/csrl_speed.py [--out DIR] [--seeds N]

Both start from csrl_arms.py's SFT model, and get its tasks, skills, adapter, number of rollouts and the rate
tuned for CSRL. Stock compares the rollouts of one prompt. The time includes loading and saving.
"""

import argparse
import gc
import os
import time
from pathlib import Path
from statistics import fmean

import csrl_arms as arms
import torch
from code_tasks import CONDITIONS, RULES, advice
from datasets import Dataset
from peft import LoraConfig
from transformers import PrinterCallback
from trl import GRPOConfig, GRPOTrainer

from openclaw_skill.models.local.hardware import has_bfloat16


def stock(start, folder, rate, seed):
    rows = [
        {
            "prompt": [
                {"role": "system", "content": advice(task.family, RULES[task.family], condition)},
                {"role": "user", "content": task.prompt},
            ],
            "code": task.answers[0],
        }
        for task in arms.TASKS.train
        for condition in CONDITIONS[:3]
    ]

    def reward(completions, code, **_):
        return [
            float(reply[0]["content"].strip() == one) for reply, one in zip(completions, code, strict=True)
        ]

    rank, bf16 = arms.RIVALS["lora_rank"], has_bfloat16()
    config = GRPOConfig(
        str(folder),
        per_device_train_batch_size=arms.GROUP,
        gradient_accumulation_steps=arms.SUBTASKS,
        num_generations=arms.RIVALS["rollouts_per_skill"],
        max_completion_length=arms.REPLY_TOKENS,
        max_steps=arms.STEPS,
        learning_rate=rate,
        lr_scheduler_type="constant",
        seed=seed,
        bf16=bf16,
        model_init_kwargs={"dtype": torch.bfloat16 if bf16 else torch.float32},
        activation_checkpointing=False,
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        disable_tqdm=True,
    )
    adapter = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
    trainer = GRPOTrainer(str(start), reward, config, Dataset.from_list(rows), peft_config=adapter)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trainer.model.float().merge_and_unload().bfloat16().save_pretrained(folder)
    trainer.processing_class.save_pretrained(folder)


def ours(start, folder, rate, seed):
    arms.train_arm(start, folder, "csrl", rate, seed)


def measured(out, start, train, rate, seed):
    name = f"speed-{train.__name__}-{seed}"

    def work():
        gc.collect()
        started = time.process_time()
        train(start, out / name, rate, seed)
        return time.process_time() - started

    seconds = arms.remembered(out / "scores" / f"{name}-seconds.json", work)
    return seconds, fmean(arms.scores(out, name, "test", lambda folder: folder)["mean"])


def main(out, seeds):
    start, _ = arms.fine_tuned(out)
    rate = arms.tuned_rate(out, start, "csrl")
    for seed in range(seeds):
        for train in (stock, ours):
            seconds, score = measured(out, start, train, rate, seed)
            print(f"| {train.__name__} | seed {seed} | {seconds:.0f} CPU seconds | {score:.1%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/csrl-arms"))
    parser.add_argument("--seeds", type=int, default=3)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    main(**vars(parser.parse_args()))
