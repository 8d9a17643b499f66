"""A Harbor task's task.toml, and what in it the sandboxes cannot give."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field

from openclaw_skill.tasks.suites.document import Fields
from openclaw_skill.tasks.suites.files import read_text, reading

_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


class Healthcheck(Fields):
    command: str
    interval_sec: float = Field(default=5, ge=0)
    timeout_sec: float = Field(default=30, ge=0)
    start_period_sec: float = Field(default=0, ge=0, allow_inf_nan=False)
    start_interval_sec: float = Field(default=5, ge=0)
    retries: int = 3


class _Phase(Fields):
    timeout_sec: float | None = Field(default=None, gt=0)
    env: dict[str, str] = Field(default_factory=dict)
    user: str = "root"
    network_mode: str = ""


class _Tests(_Phase):
    environment_mode: Literal["shared", "separate"] = "shared"
    environment: dict[str, object] | None = None
    collect: tuple[object, ...] = ()


class _Container(Fields):
    docker_image: str = ""
    workdir: str = ""
    os: str = "linux"
    gpus: int = 0
    tpu: dict[str, object] | None = None
    memory_mb: int = 0
    memory: str = Field(default="0M", pattern=r"^\d+(\.\d+)? ?[KMGkmg]$")  # its earlier form
    network_mode: str = ""
    mcp_servers: tuple[object, ...] = ()
    healthcheck: Healthcheck | None = None
    env: dict[str, str] = Field(default_factory=dict)


class HarborSettings(Fields):
    metadata: dict[str, object] = Field(default_factory=dict)
    agent: _Phase = _Phase()
    verifier: _Tests = _Tests()
    environment: _Container = _Container()
    steps: tuple[object, ...] = ()

    def why_unrunnable(self, folder: Path, memory_mb: int) -> str:
        agent, tests, container = self.agent, self.verifier, self.environment
        needs = {
            "several steps, each with its own tests": self.steps,
            "a GPU": container.gpus,
            "a TPU": container.tpu,
            "the services of a compose file": any(folder.glob("environment/*compose.y*ml")),
            f"the os {container.os}": container.os.lower() != "linux",
            "MCP servers (mcp_servers)": container.mcp_servers,
            "a separate container for its tests (environment_mode)": tests.environment_mode == "separate"
            or tests.environment is not None,
            "commands that collect its results (verifier.collect)": tests.collect,
            "a user other than root": {agent.user, tests.user} - {"root", "0"},
            "a network allowlist": "allowlist" in (part.network_mode for part in (agent, tests, container)),
        }
        if lacking := [need for need, wanted in needs.items() if wanted]:
            return f"it needs {' and '.join(lacking)}, which the sandboxes do not provide"
        wanted = (
            container.memory_mb or float(container.memory[:-1]) * _MEGABYTES[container.memory[-1].upper()]
        )
        if wanted > memory_mb:
            return (
                f"it needs {wanted:.0f} MB of memory and a sandbox has {memory_mb}: "
                "give a larger memory_mb to both the sandbox's Limits and load_tasks"
            )
        return ""


def read_settings(folder: Path) -> HarborSettings:
    with reading(folder / "task.toml"):
        return HarborSettings.model_validate(tomllib.loads(read_text(folder / "task.toml")))
