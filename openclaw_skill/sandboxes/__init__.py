"""Where commands run: on this machine under bubblewrap, in a container, or in E2B's cloud."""

from openclaw_skill.sandboxes.base import (
    SKILLS_DIR,
    WORKSPACE,
    ExecResult,
    Limits,
    Mounts,
    Sandbox,
    SandboxProvider,
)
from openclaw_skill.sandboxes.container import ContainerProvider
from openclaw_skill.sandboxes.e2b import E2BProvider
from openclaw_skill.sandboxes.local import LocalProvider
from openclaw_skill.sandboxes.resolve import resolve_sandbox
from openclaw_skill.sandboxes.snapshot import Snapshot

__all__ = [
    "SKILLS_DIR",
    "WORKSPACE",
    "ContainerProvider",
    "E2BProvider",
    "ExecResult",
    "Limits",
    "LocalProvider",
    "Mounts",
    "Sandbox",
    "SandboxProvider",
    "Snapshot",
    "resolve_sandbox",
]
