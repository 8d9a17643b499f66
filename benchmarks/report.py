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
from openclaw_skill.skills import Skill
from tests.support.browser import chromium, open_page

PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
SEARCHED = f"""async () => {{
    const started = performance.now(), field = document.querySelector("#tasks input");
    field.value = "skills";
    field.dispatchEvent(new Event("input", {{bubbles: true}}));
    return await {PAINTED} - started;
}}"""


def simulate(folder: Path, rollouts: int = 10_000, tool_calls: int = 8) -> Path:
    """All of the rollouts are test rollouts, so that every list on the page is full."""
    chance = random.Random(0)
    words = [f"word{number}" for number in range(500)]
    texts = [" ".join(chance.choices(words, k=80)) for _ in range(200)]
    with RunStore(folder, write=True) as store:
        store.begin_job("simulated", "optimize", {"tasks": "simulated", "agents": ["scripted"]})
        skills = [store.add_skill(Skill(f"skill-{n}", texts[n][:200], texts[n])) for n in range(20)]
        arms: tuple[list[Rollout], list[Rollout]] = [], []
        for number in range(rollouts):
            messages = [HumanMessage(chance.choice(texts))]
            for _ in range(tool_calls):
                call = {"name": "exec", "args": {"command": chance.choice(texts)[:100]}, "id": "call"}
                messages += [
                    AIMessage("", tool_calls=[call]),
                    ToolMessage(chance.choice(texts), tool_call_id="call"),
                ]
            score = float(chance.random() < 0.5 + 0.2 * (number % 2))
            got = chance.sample(skills, 2) if number % 2 else []
            rollout = Rollout(str(number), f"task-{number // 2}", "scripted", got, score, answer="Done.")
            store.add_rollout(rollout, [*messages, AIMessage("Done.")])
            arms[number % 2].append(rollout)
        store.add_record("test", "test", {"pairs": [[a.key, b.key] for a, b in zip(*arms, strict=True)]})
        comparison = compare(list(zip(*arms, strict=True)))
        store.finish_job({**vars(comparison), "verdict": comparison.verdict, "skills": skills})
    return folder


def open_and_search(browser, path: Path, window: dict) -> list[tuple[float, float]]:
    """The wall time and the CPU time of each."""
    page, _ = open_page(browser, path, **window)
    times, spent = [], 0.0
    for action in (PAINTED, SEARCHED):
        wall = page.evaluate(action) / 1000
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        metrics = {one["name"]: one["value"] for one in session.send("Performance.getMetrics")["metrics"]}
        times.append((wall, metrics["ProcessTime"] - spent))
        spent = metrics["ProcessTime"]
    page.close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", nargs="?", type=Path)
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--height", type=int, default=900, help="of the window, in pixels")
    parser.add_argument("--rollouts", type=int, default=10_000, help="of the simulated run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        run = args.run or simulate(Path(scratch, "run"), args.rollouts)
        started = time.process_time()
        path = report(run, Path(scratch, "report.html"))
        print(f"written in {time.process_time() - started:.2f} CPU s, {path.stat().st_size / 1e6:.1f} MB")
        window = {"viewport": {"width": 1160, "height": args.height}}
        opened, searched = zip(*(open_and_search(browser, path, window) for _ in range(5)), strict=True)
        for action, times in {"opened": opened, "searched, matching every task,": searched}.items():
            wall, cpu = map(median, zip(*times, strict=True))
            print(f"{action} in {wall:.2f} s, or {cpu:.2f} CPU s of the page's process (medians of 5)")
        if args.picture:
            open_page(browser, path, device_scale_factor=1.5, **window)[0].screenshot(path=args.picture)


if __name__ == "__main__":
    main()
