import asyncio
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from openclaw_skill.errors import SandboxError
from openclaw_skill.sandboxes import ContainerProvider, Snapshot
from openclaw_skill.sandboxes.images import built
from tests.support.containers import containers_of
from tests.support.waiting import eventually

HOST = """
import asyncio, sys
from openclaw_skill.sandboxes import ContainerProvider

async def main():
    async with ContainerProvider("podman", sys.argv[1]).open():
        print("open", flush=True)
        await asyncio.sleep(600)

asyncio.run(main())
"""


async def test_the_container_goes_when_the_host_is_killed(podman_image):
    with subprocess.Popen([sys.executable, "-c", HOST, podman_image], stdout=subprocess.PIPE) as host:
        try:
            assert host.stdout.readline() == b"open\n"
            assert len(containers_of(podman_image)) == 1
        finally:
            host.kill()
    await eventually(lambda: not containers_of(podman_image))


async def test_cancelling_a_start_leaves_no_container(podman_image):
    opening = asyncio.create_task(ContainerProvider("podman", podman_image).check())
    await asyncio.sleep(0.1)
    opening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await opening
    await eventually(lambda: not containers_of(podman_image))


async def test_a_dead_container_is_an_error_but_a_killed_supervisor_is_a_result(podman_image, tmp_path):
    (tmp_path / "readme").write_text("mounted")
    async with ContainerProvider("podman", podman_image).open(mounts={"/opt/tools": tmp_path}) as sandbox:
        result = await sandbox.exec("cat /opt/tools/readme; touch /opt/tools/new")
        assert result.stdout == "mounted" and "Read-only" in result.stderr
        assert (await sandbox.exec("kill -KILL -1")).exit_code == 137
        running = asyncio.create_task(sandbox.exec("sleep 600", timeout=600))
        await asyncio.sleep(0.5)
        subprocess.run(["podman", "kill", *containers_of(podman_image)], capture_output=True, check=True)
        with pytest.raises(SandboxError, match="died"):
            await running


async def test_an_image_name_is_never_an_option(podman_image):
    with pytest.raises(SandboxError, match=r"did not start --privileged: .*invalid reference"):
        async with ContainerProvider("podman").open(image="--privileged"):
            pass


async def test_dockers_client_against_podmans_docker_service(podman_image, monkeypatch):
    if not shutil.which("docker"):
        pytest.skip("Docker's client is not installed")
    with tempfile.TemporaryDirectory() as folder:
        address = f"unix://{folder}/socket"
        monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
        monkeypatch.setenv("DOCKER_HOST", address)
        monkeypatch.setenv("DOCKER_CONFIG", folder)
        with subprocess.Popen(["podman", "system", "service", "--time=120", address]) as service:
            try:
                await eventually(Path(folder, "socket").exists)
                async with ContainerProvider("docker", podman_image).open(
                    Snapshot.of({"a": b"\xff"})
                ) as sandbox:
                    assert (await sandbox.exec("cp a b; exit 3")).exit_code == 3
                    assert (await sandbox.snapshot()).files() == {"a": b"\xff", "b": b"\xff"}
                await eventually(lambda: not containers_of(podman_image))
            finally:
                service.terminate()


async def test_a_dockerfile_is_built_once_for_each_content(podman_image, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {podman_image}\nCOPY note /app/note\nUSER 1234\n")
    provider, images = ContainerProvider("podman"), []

    async def note():
        async with provider.open(image=str(tmp_path)) as sandbox:
            images.append(built("podman", tmp_path))
            return (await sandbox.exec("mkdir /tests && cat /app/note")).stdout

    try:
        for text in ("one", "two"):
            (tmp_path / "note").write_text(text)
            assert await asyncio.gather(note(), note()) == [text, text]
        assert len(set(images)) == 2
        (tmp_path / "note").unlink()
        with pytest.raises(SandboxError, match=r"Dockerfile did not build: .*note"):
            await note()
    finally:
        subprocess.run(["podman", "rmi", *set(images)], capture_output=True)


async def test_an_image_is_pulled_only_when_it_is_needed_and_then_once(tmp_path, monkeypatch):
    log, engine = tmp_path / "log", tmp_path / "docker"
    engine.write_text(f'#!/bin/sh\necho "$@" >>{log}\n[ "$1" = ps ] || [ "$1" = pull ]')
    engine.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    provider = ContainerProvider("docker")

    async def start():
        with pytest.raises(SandboxError, match="did not start own"):
            async with provider.open(image="own"):
                pass

    await provider.check()
    await asyncio.gather(start(), start(), start())
    assert provider.image not in log.read_text()
    assert [line for line in log.read_text().splitlines() if line.startswith("pull")] == ["pull -- own"]
