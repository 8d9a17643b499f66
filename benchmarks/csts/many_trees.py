"""Enough simulated trees for the paper's 2,000 SFT examples, to see what the search itself costs.

python -m benchmarks.csts.many_trees [TASKS]
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.csts.simulated import World
from openclaw_skill import RunStore, search
from openclaw_skill.graphs.csts import sft_examples
from tests.support.search import players

if __name__ == "__main__":
    world, count = World(seed=0), int(sys.argv[1]) if sys.argv[1:] else 2010
    with tempfile.TemporaryDirectory() as out:
        started = time.process_time()
        agents, tasks = players(world.reward, world.names), world.tasks(count, 3, "")
        result = search(tasks, agents, settings={"examples": False}, concurrency=64, out=out, **world.roles())
        with RunStore(out) as store:
            examples = len(sft_examples(store))
        figures = {
            "tasks": count,
            "sft_examples": examples,
            "rollouts": result.usage["rollouts"],
            "model_calls": result.usage["calls"],
            "cpu_seconds": round(time.process_time() - started),
            "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
            "disk_mb": sum(path.stat().st_size for path in Path(out).rglob("*")) // 10**6,
        }
    print(json.dumps(figures))
