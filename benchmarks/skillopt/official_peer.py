"""A checkout of microsoft/SkillOpt in a simulated world: its trainer, defaults and SearchQA adapter.

Its model client is replaced in this process, so nothing is sent anywhere. Use one process for each run.
"""

import contextlib
import io
import json
import runpy
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from benchmarks.skillopt.worlds import LINE, OPTIMIZER_SECONDS, SPLITS, TARGET_SECONDS, Point


class Client:
    """Stands where the OpenAI client would, and notes each new best skill."""

    def __init__(self, world, best_file):
        self.world, self.best_file = world, best_file
        self.started, self.curve = None, [Point("")]
        self.chat = SimpleNamespace(completions=self)

    def create(self, model, messages, **_):
        self.started = self.started or time.monotonic()  # start-up is not counted
        system, user = (message["content"] for message in messages)
        if model == "target":
            self.note_best()
            text, seconds = f"<answer>{self.world.answer(system, user)}</answer>", TARGET_SECONDS
        else:
            text, seconds = self._optimize(user), OPTIMIZER_SECONDS
        time.sleep(self.world.delay(seconds, system, user, text))
        return SimpleNamespace(choices=[SimpleNamespace(message=SimpleNamespace(content=text))], usage=None)

    def _optimize(self, prompt):
        self.world.calls["optimizer"] += 1
        skill, _, rest = prompt.partition("## Current Skill\n")[2].partition("\n## ")
        if "## Failed Trajectories" in prompt:
            lines = [self.world.propose(skill, prompt.partition("## Failed Trajectories")[2])]
        else:
            lines = (
                [] if "## Successful Trajectories" in prompt else [line[0] for line in LINE.finditer(rest)]
            )
        edits = [{"op": "append", "content": line} for line in lines]
        memory = {"slow_update_content": "Take care.", "meta_skill_content": "Take care."}
        ranking = list(range(len(edits)))
        return json.dumps({"patch": {"edits": edits}, "edits": edits, "selected_indices": ranking, **memory})

    def note_best(self):
        if self.best_file.exists() and (best := self.best_file.read_text()) not in ("", self.curve[-1].skill):
            self.curve.append(self.world.point(best, time.monotonic() - self.started))


def load_official(checkout):
    """Import it before any clock starts."""
    sys.path.insert(0, str(checkout))
    import skillopt.engine.trainer
    import skillopt.envs.searchqa.adapter

    return skillopt.model.azure_openai


def run_official(world, checkout):
    models = load_official(checkout)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        folder = Path(scratch)
        for split in SPLITS:
            items = world.split(split)
            rows = [
                {"id": str(i.number), "question": i.prompt, "context": "", "answers": ["right"]}
                for i in items
            ]
            (folder / split).mkdir()
            (folder / split / "items.json").write_text(json.dumps(rows))
        (folder / "start.md").write_text("# Skill")
        client = Client(world, folder / "out" / "best_skill.md")
        models._make_client = lambda role: client
        options = {
            "model.target": "target",
            "model.optimizer": "optimizer",
            "train.train_size": world.sizes[0],
            "train.seed": world.seed,
            "env.name": "searchqa",
            "env.split_mode": "split_dir",
            "env.split_dir": folder,
            "env.skill_init": folder / "start.md",
            "env.out_root": folder / "out",
            "env.workers": 24,
        }
        config = ["--config", f"{checkout}/configs/searchqa/default.yaml"]
        sys.argv = [
            "train",
            *config,
            "--cfg-options",
            *(f"{name}={value}" for name, value in options.items()),
        ]
        runpy.run_path(f"{checkout}/scripts/train.py", run_name="__main__")
        client.note_best()
        end = world.point(client.curve[-1].skill, time.monotonic() - client.started)
        return {"curve": [*client.curve, end]}
