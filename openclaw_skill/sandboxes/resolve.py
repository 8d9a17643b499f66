"""From a name such as `docker:python:3.12` to a provider."""

import shutil

from openclaw_skill.errors import InputError
from openclaw_skill.sandboxes.base import SandboxProvider
from openclaw_skill.sandboxes.container import DEFAULT_IMAGE, ContainerProvider, Engine
from openclaw_skill.sandboxes.e2b import E2BProvider
from openclaw_skill.sandboxes.local import LocalProvider
from openclaw_skill.sandboxes.local.launch import can_isolate

# Podman first: it needs no daemon, while Docker's client is often installed without one.
_ENGINES: tuple[Engine, ...] = ("podman", "docker")


def resolve_sandbox(spec: str | SandboxProvider | None = None, *, network: bool = False) -> SandboxProvider:
    """`local`, `docker[:IMAGE]`, `podman[:IMAGE]` or `e2b[:TEMPLATE]`.

    The default is the local sandbox. It gives way to a container for a task that brings an image, and
    wherever bubblewrap cannot run. A provider that is passed in keeps its own network setting.
    """
    if isinstance(spec, SandboxProvider):
        if network and not spec.network:
            raise InputError(f"the network was asked for, but this {type(spec).__name__} has network=False")
        return spec
    if spec is None:
        engine = next(filter(shutil.which, _ENGINES), None)
        containers = ContainerProvider(engine, network=network) if engine else None
        return (
            containers if containers and not can_isolate() else LocalProvider(network, containers=containers)
        )
    name, _, detail = spec.partition(":")
    if spec == "local":
        return LocalProvider(network)
    if name == "e2b":
        return E2BProvider(detail or E2BProvider.template, network)
    for engine in _ENGINES:
        if name == engine:
            return ContainerProvider(engine, detail or DEFAULT_IMAGE, network)
    raise InputError(f"unknown sandbox {spec!r}: use local, docker[:IMAGE], podman[:IMAGE] or e2b[:TEMPLATE]")
