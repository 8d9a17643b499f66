"""Opens local sandboxes."""

import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import asdict, dataclass, field

from openclaw_skill.errors import FatalError, SandboxError
from openclaw_skill.sandboxes.base import Limits, Mounts, Sandbox, SandboxProvider
from openclaw_skill.sandboxes.local import layout
from openclaw_skill.sandboxes.local.launch import ELSEWHERE, launch
from openclaw_skill.sandboxes.local.sandbox import LocalSandbox
from openclaw_skill.sandboxes.snapshot import Snapshot


@dataclass
class LocalProvider(SandboxProvider):
    """Bubblewrap sandboxes. Their files live in memory, so even a killed run leaves nothing on disk."""

    takes_mounts = True

    network: bool = False
    limits: Limits = field(default_factory=Limits)
    containers: SandboxProvider | None = None  # for tasks that bring an image

    @property
    def identity(self) -> object:
        return ["local", self.network, asdict(self.limits), list(sys.version_info[:2])]

    async def check(self) -> None:
        try:
            async with self.open() as sandbox:
                result = await sandbox.exec("python3 -c pass && tar --version")
        except SandboxError as error:
            raise FatalError(
                f"{error}. It needs bubblewrap 0.7+ and user namespaces: on Ubuntu, run `sudo sysctl "
                "kernel.apparmor_restrict_unprivileged_userns=0`; inside Docker, add `--security-opt "
                f"seccomp=unconfined --security-opt systempaths=unconfined`; {ELSEWHERE}"
            ) from error
        if result.exit_code:
            raise FatalError(
                f"python3 or tar fails in the local sandbox ({' '.join(result.stderr.split())[:200]}); "
                f"install them so that every user can read them, {ELSEWHERE}"
            )

    def open(
        self, start: Snapshot | None = None, *, image: str | None = None, mounts: Mounts | None = None
    ) -> AbstractAsyncContextManager[Sandbox]:
        if not image:
            return self._open(start, mounts)
        if self.containers is None:
            raise SandboxError(
                f"the image {image} needs a container: use --sandbox docker or --sandbox podman"
            )
        return self.containers.open(start, image=image, mounts=mounts)

    @asynccontextmanager
    async def _open(self, start: Snapshot | None, mounts: Mounts | None) -> AsyncIterator[Sandbox]:
        self.limits.admit(start)
        try:
            init = await launch(layout.arguments(self.limits, self.network, mounts), self.network)
            try:
                sandbox = LocalSandbox(init, self.limits)
            except OSError:
                await init.stop()
                raise
        except OSError as error:
            raise SandboxError(f"the local sandbox did not start: {str(error) or 'timed out'}") from error
        try:
            await sandbox.restore(start)
            yield sandbox
        finally:
            await sandbox.close()
