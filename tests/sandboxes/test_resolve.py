import sys

import pytest

from openclaw_skill.errors import FatalError, InputError, SandboxError
from openclaw_skill.sandboxes import ContainerProvider, E2BProvider, LocalProvider, resolve_sandbox
from openclaw_skill.sandboxes.local.launch import can_isolate


def test_names():
    assert resolve_sandbox("local", network=True) == LocalProvider(network=True)
    assert resolve_sandbox("docker:python:3.13") == ContainerProvider("docker", "python:3.13")
    assert resolve_sandbox("podman") == ContainerProvider("podman")
    assert resolve_sandbox("e2b:reports", network=True) == E2BProvider("reports", network=True)
    assert isinstance(resolve_sandbox(), LocalProvider)


def test_identity_follows_what_can_change_a_result():
    specs = ("local", "podman", "podman:other", "e2b", "e2b:other")
    identities = [
        resolve_sandbox(spec, network=network).identity for spec in specs for network in (False, True)
    ]
    assert len(set(map(str, identities))) == 10
    assert E2BProvider(max_sandboxes=100).identity == E2BProvider().identity


@pytest.mark.parametrize("spec", ["", "lokal", "local:image"])
def test_an_unknown_name_is_refused(spec):
    with pytest.raises(InputError, match="use local, docker"):
        resolve_sandbox(spec)


def test_a_provider_is_used_as_it_is():
    provider = LocalProvider()
    assert resolve_sandbox(provider) is provider
    with pytest.raises(InputError, match="network=False"):
        resolve_sandbox(provider, network=True)


async def test_a_container_is_the_default_where_bubblewrap_cannot_run(tmp_path, monkeypatch, request):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    can_isolate.cache_clear()
    request.addfinalizer(can_isolate.cache_clear)
    with pytest.raises(FatalError, match="needs bubblewrap"):
        await resolve_sandbox().check()
    (tmp_path / "docker").write_text("#!/bin/sh\necho 'Cannot connect to the daemon' >&2; exit 125")
    (tmp_path / "docker").chmod(0o755)
    assert resolve_sandbox() == ContainerProvider("docker")
    with pytest.raises(FatalError, match=r"Cannot connect to the daemon.*install bubblewrap"):
        await resolve_sandbox().check()


async def test_by_default_a_task_with_an_image_gets_a_container(podman_image):
    async with resolve_sandbox().open(image=podman_image) as sandbox:
        assert (await sandbox.exec("id -u; command -v python3")).stdout == "0\n"
    with pytest.raises(SandboxError, match="needs a container"):
        resolve_sandbox("local").open(image=podman_image)
