"""Search for skills with several models, look at the trees, and keep the result in a library.

python examples/multi_model_search.py --model SPEC --model SPEC

Run it again with another --seed: the steps that the library already solves are not searched.
"""

import argparse

from openclaw_skill import Library, RunStore, generate_tasks, search
from openclaw_skill.graphs.csts import sft_examples

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", action="append", required=True, help="the last one writes the skills")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

tasks = generate_tasks(["logs", "config"], steps=2, train=2, seed=args.seed)
result = search(tasks, args.model, judges=args.model, library="runs/library", out=f"runs/search-{args.seed}")
print(result)

for tree in result.trees:
    print(f"\n{tree.prompt}")
    for step, link in zip(tree.steps, tree.path, strict=False):
        node = tree.node(link.node)
        print(f"  {step.name}: {node.origin}, by {node.author}, Q {node.quality}, Tran {node.transfer}")

with RunStore(result.out) as store:
    print(f"\n{len(sft_examples(store))} examples are ready for: openclaw-skill train sft {result.out}")
print(f"The library's skills are in {Library('runs/library').export('skills')}")
