"""How long a run's report takes to write, and to open in headless Chromium.

python -m benchmarks.report                           a simulated run of 10,000 rollouts
python -m benchmarks.report RUN --picture report.png  a run of your own, with a screenshot
"""

import argparse
import random
import tempfile
import time
from pathlib import Path
from statistics import median

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from openclaw_skill.review.report import report
from openclaw_skill.rollouts import Rollout, RunStore
from openclaw_skill.rollouts.statistics import compare
from tests.support.browser import chromium, open_page

ROLLOUTS, TOOL_CALLS = 10_000, 8
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def simulate(folder: Path) -> Path:
    """All of the rollouts are test rollouts, so that every list on the page is full."""
    chance = random.Random(0)
    words = [f"word{number}" for number in range(500)]
    texts = [" ".join(chance.choices(words, k=80)) for _ in range(200)]
    with RunStore(folder, write=True) as store:
        store.begin_job("simulated", "optimize", {"tasks": "simulated", "agents": ["scripted"]})
        arms: tuple[list[Rollout], list[Rollout]] = [], []
        for number in range(ROLLOUTS):
            messages = [HumanMessage(chance.choice(texts))]
            for _ in range(TOOL_CALLS):
                call = {"name": "exec", "args": {"command": chance.choice(texts)[:100]}, "id": "call"}
                messages += [
                    AIMessage("", tool_calls=[call]),
                    ToolMessage(chance.choice(texts), tool_call_id="call"),
                ]
            score = float(chance.random() < 0.5 + 0.2 * (number % 2))
            rollout = Rollout(str(number), f"task-{number // 2}", "scripted", [], score, answer="Done.")
            store.add_rollout(rollout, [*messages, AIMessage("Done.")])
            arms[number % 2].append(rollout)
        store.add_record("test", "test", {"pairs": [[a.key, b.key] for a, b in zip(*arms, strict=True)]})
        comparison = compare(list(zip(*arms, strict=True)))
        store.finish_job({**vars(comparison), "verdict": comparison.verdict})
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", nargs="?", type=Path)
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--height", type=int, default=900, help="of the window, in pixels")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        run = args.run or simulate(Path(scratch, "run"))
        started = time.perf_counter()
        path = report(run, Path(scratch, "report.html"))
        print(f"written in {time.perf_counter() - started:.2f} s, {path.stat().st_size / 1e6:.1f} MB")
        window = {"viewport": {"width": 1160, "height": args.height}}
        seconds = []
        for _ in range(5):
            page, _ = open_page(browser, path, **window)
            seconds.append(page.evaluate(PAINTED) / 1000)
            page.close()
        print(f"opened in {median(seconds):.2f} s (median of 5; slowest {max(seconds):.2f} s)")
        if args.picture:
            open_page(browser, path, device_scale_factor=1.5, **window)[0].screenshot(path=args.picture)


if __name__ == "__main__":
    main()
