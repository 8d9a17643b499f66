"""The memory plan against a GPU's real peak, and a whole CSRL job. Weights are random, of a backbone's shape.

    python -m benchmarks.training_gpu memory [--backbone NAME ...] [--gpu-memory GIB]
    python -m benchmarks.training_gpu job [--backbone NAME] [--lora-rank N]

`--gpu-memory` holds torch's allocator to what a smaller GPU has.
"""

import argparse
import gc
import json
import random
import tempfile
import time
from pathlib import Path
from statistics import fmean

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedTokenizerFast

from openclaw_skill import Skill, TaskSet
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.training import SFTRecipe, plan_training, train_csrl
from openclaw_skill.training.footprint import Shape
from openclaw_skill.training.plan import GIB
from openclaw_skill.training.planning import CUDA_CONTEXT, Machine, plan, planned
from openclaw_skill.training.rows import Action, TokenRow
from openclaw_skill.training.sft import SkillSFTTrainer
from openclaw_skill.training.weights import trainable
from tests.models.local.tiny import tiny_tokenizer
from tests.training.demonstrations import scored
from tests.training.memory import BACKBONES, backbone, two_passes

UPDATES, REPLY_TOKENS = 2, 16


def random_model(name, dtype):
    kind = AutoModelForImageTextToText if BACKBONES[name][-1] else AutoModelForCausalLM
    torch.manual_seed(0)
    with torch.device("cuda"):
        return kind.from_config(backbone(name), dtype=dtype)


def start_afresh():
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def peaks():
    """In GiB: live tensors, and what the allocator took for them."""
    return torch.cuda.max_memory_allocated() / GIB, torch.cuda.max_memory_reserved() / GIB


def hardest_examples(memory):
    """One conversation of the planned length, and two passes full of shared prefixes."""
    length = memory.max_length
    longest = [TokenRow([3] * length, [Action(length // 2, length)])]
    return [longest, *two_passes(memory.pass_tokens)]


def update_peaks(name, recipe, memory):
    model = trainable(random_model(name, torch.bfloat16 if recipe.lora_rank else torch.float32), recipe)
    with tempfile.TemporaryDirectory() as folder:
        examples = hardest_examples(memory)
        trainer = SkillSFTTrainer(model, tiny_tokenizer(), examples, planned(recipe, memory), Path(folder))
        try:
            trainer.train()
        except torch.OutOfMemoryError:
            return "out of memory | | "
    live, taken = peaks()
    return f"{live:.1f} | {memory.gib / live - 1:+.1%} | {taken:.1f}"


def memory_table(options):
    machine = Machine.described(1, options.gpu_memory)
    if options.gpu_memory:
        torch.cuda.set_per_process_memory_fraction((machine.memory - CUDA_CONTEXT) / Machine.here().memory)
    print(
        "| Model | Weights trained | Longest conversation | Plan, GiB | Peak, GiB | Error | Reserved, GiB |"
    )
    for name in options.backbone or BACKBONES:
        for rank in (0, 16):
            recipe = SFTRecipe(lora_rank=rank, max_steps=2, trainer_args={"save_strategy": "no"})
            memory = plan(Shape.of(backbone(name)), recipe, machine, samples=False)
            start_afresh()
            measured = update_peaks(name, recipe, memory) if memory.fits else "refused | | "
            trained = f"LoRA {rank}" if rank else "all"
            print(
                f"| {name} | {trained} | {memory.max_length:,} | {memory.gib:.1f} | {measured} |", flush=True
            )
    free, total = torch.cuda.mem_get_info()
    print(f"Outside the allocator: {(total - free - torch.cuda.memory_reserved()) / GIB:.2f} GiB")


def wide_tokenizer(size):
    """The byte-level one, with a word for every other token that the model can sample."""
    tiny = tiny_tokenizer()
    stored = json.loads(tiny.backend_tokenizer.to_str())
    words = {f"w{number}.": number for number in range(len(tiny), size)}
    stored["model"]["vocab"] |= tiny.get_added_vocab() | words
    backend = Tokenizer.from_str(json.dumps(stored))
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token=tiny.eos_token, chat_template=tiny.chat_template
    )


def share_of_even_words(attempt):
    words = attempt.messages[-1].text.split(".")
    return fmean(word.endswith(tuple("02468")) for word in words)


def whole_job(options):
    """The default recipe, with short replies: sampling, updates, validation, saving and the verdict."""
    name, generator = (options.backbone or ["Qwen3-4B"])[0], random.Random(0)

    def text(low, high):
        return generator.randbytes(generator.randint(low, high) // 2).hex()

    splits = ([scored(text(500, 2500), share_of_even_words) for _ in range(n)] for n in (8 * UPDATES, 8, 8))
    tasks, skills = TaskSet(*splits), [Skill(f"rival-{n}", "Any task.", text(200, 600)) for n in range(3)]
    settings = {"lora_rank": options.lora_rank, "max_reply_tokens": REPLY_TOKENS}
    with tempfile.TemporaryDirectory() as folder:
        base, out = Path(folder, "base"), Path(folder, "out")
        random_model(name, torch.bfloat16).save_pretrained(base)
        wide_tokenizer(backbone(name).get_text_config().vocab_size).save_pretrained(base)
        start_afresh()
        memory, started = plan_training("csrl", base, **settings), time.perf_counter()
        result = train_csrl(tasks, base, out=out, skills=skills, **settings)
        seconds, (live, taken) = time.perf_counter() - started, peaks()
        print(f"{seconds:.0f} s; plan {memory.gib:.1f} GiB, peak {live:.1f}, reserved {taken:.1f}")
        print(*result.history, result.test, sep="\n")
        print("The saved model replies:", ChatLocal(model=str(out), max_tokens=4).invoke("Hello").text)


if __name__ == "__main__":
    jobs = {"memory": memory_table, "job": whole_job}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=jobs)
    parser.add_argument("--backbone", choices=BACKBONES, action="append")
    parser.add_argument("--gpu-memory", type=float, metavar="GIB")
    parser.add_argument("--lora-rank", type=int, default=0)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a CUDA GPU")
    jobs[arguments.what](arguments)
