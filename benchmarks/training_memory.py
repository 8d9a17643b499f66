"""The memory plan against the peak of an update, counted tensor by tensor.

    python benchmarks/training_memory.py [--backbone NAME ...] [--real MODEL]

The paper's backbones run on fake tensors, which have shapes and no memory. `--real` trains a model.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from openclaw_skill.training import SFTRecipe
from openclaw_skill.training.footprint import Footprint, Shape
from openclaw_skill.training.plan import GIB
from tests.training.memory import BACKBONES, backbone, fake_peak, real_peak

TOKENS, HYBRID_TOKENS, REAL_TOKENS = 16_384, 4096, 512  # the delta rule is slow even on fake tensors


def show(name, rank, tokens, planned, measured):
    cells = name, f"LoRA {rank}" if rank else "all", f"{tokens:,}", f"{planned:.2f}", f"{measured / GIB:.2f}"
    print("|", " | ".join(cells), f"| {planned * GIB / measured - 1:+.1%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backbone", choices=BACKBONES, action="append")
    parser.add_argument("--real", metavar="MODEL")
    options = parser.parse_args()
    print("| Model | Weights trained | Tokens a pass | Plan, GiB | Measured, GiB | Error |")
    for rank in (0, 16):
        for name in options.backbone or (() if options.real else BACKBONES):
            config, recipe = backbone(name), SFTRecipe(lora_rank=rank)
            tokens = HYBRID_TOKENS if "3.5" in name else TOKENS
            needs = Footprint(Shape.of(config), recipe, itemsize=2)
            planned = needs.weights + needs.gradients + needs.optimizer + needs.activations(tokens)
            show(name, rank, tokens, planned / GIB, fake_peak(config, recipe, tokens))
        if options.real:
            with tempfile.TemporaryDirectory() as folder:
                measured, plan = real_peak(options.real, Path(folder), REAL_TOKENS, lora_rank=rank)
            show(options.real, rank, REAL_TOKENS, plan.gib, measured)


if __name__ == "__main__":
    main()
