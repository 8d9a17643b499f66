"""One running E2B sandbox."""

import asyncio
import base64
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

import e2b

from openclaw_skill.errors import FatalError, OpenClawSkillError, SandboxError
from openclaw_skill.sandboxes.base import Limits
from openclaw_skill.sandboxes.remote import RemoteSandbox

_INLINE_BYTES = 48_000  # input up to this size rides in the command, which saves an upload


class E2BSandbox(RemoteSandbox):
    def __init__(self, remote: e2b.AsyncSandbox, limits: Limits) -> None:
        self.remote = remote
        self.limits = limits
        self._loop = asyncio.get_running_loop()

    async def send(self, script: str, stdin: bytes, timeout: float) -> bytes:
        # The SDK takes a cancellation for a failed request and prints it. So the request runs out of its
        # reach, and ends when its command is killed.
        async def shielded() -> bytes:
            request = asyncio.create_task(self._send(script, stdin, timeout))
            request.add_done_callback(lambda done: done.cancelled() or done.exception())  # marks it as seen
            return await asyncio.shield(request)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(shielded(), self._loop))

    async def _send(self, script: str, stdin: bytes, timeout: float) -> bytes:
        with translated("the E2B sandbox failed"):
            if len(stdin) <= _INLINE_BYTES:
                source = f"printf %s '{base64.b64encode(stdin).decode()}' | base64 -d"
            else:
                path = f"/var/tmp/.input-{uuid4().hex}"
                await self.remote.files.write(path, stdin, user="root", request_timeout=timeout)
                source = f"{{ rm {path}; cat; }} < {path}"
            try:
                # The SDK decodes output as text, so bytes travel as base64.
                result = await self.remote.commands.run(
                    f"{source} | {{ {script}; }} | base64 -w 0",
                    user="root",
                    timeout=timeout,
                    shell=["/bin/bash", "-c"],
                )
            except e2b.CommandExitException as failed:
                result = failed
            return base64.b64decode(result.stdout)


@contextmanager
def translated(doing: str) -> Iterator[None]:
    """The SDK's errors share no base class, and its TimeoutException here always means a lost sandbox."""
    try:
        yield
    except OpenClawSkillError:
        raise
    except e2b.AuthenticationException as error:
        raise FatalError("E2B refused the key: set E2B_API_KEY to a valid one") from error
    except Exception as error:
        raise SandboxError(
            f"{doing}: {' '.join(str(error).split())[:300] or type(error).__name__}"
        ) from error
