"""From a name such as `docker:python:3.12` to a provider."""

from openclaw_skill.errors import InputError
from openclaw_skill.sandboxes.base import SandboxProvider
from openclaw_skill.sandboxes.local import LocalProvider


def resolve_sandbox(spec: str | SandboxProvider | None = None, *, network: bool = False) -> SandboxProvider:
    if isinstance(spec, SandboxProvider):
        return spec
    if spec in (None, "local"):
        return LocalProvider(network)
    raise InputError(f"unknown sandbox {spec!r}: use local, docker[:IMAGE], podman[:IMAGE] or e2b[:TEMPLATE]")
