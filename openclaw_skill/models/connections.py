"""An HTTP client for hundreds of concurrent calls to one server."""

import asyncio
import threading
from typing import Any

import httpx2
from openai import DefaultAsyncHttpxClient

_CALLS_PER_POOL = 16


class SplitPoolClient(httpx2.AsyncClient):
    """httpx scans all of a pool's connections for every request, and keeps only 100 of them alive.

    At 256 concurrent calls that was half of the runner's CPU time, so calls go to many small pools.
    """

    def __init__(self) -> None:
        self._tls = httpx2.create_ssl_context()
        super().__init__(verify=self._tls)
        self._thread = threading.local()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        calls = self._calls_by_pool()
        pool = next((pool for pool, count in calls.items() if count < _CALLS_PER_POOL), None)
        pool = pool or DefaultAsyncHttpxClient(verify=self._tls)
        calls[pool] = calls.get(pool, 0) + 1
        try:
            return await pool.send(request, **options)
        finally:
            calls[pool] -= 1

    def _calls_by_pool(self) -> dict[httpx2.AsyncClient, int]:
        """This loop's pools. On another loop's connection a request is sent, and its reply is lost."""
        thread, loop = self._thread, asyncio.get_running_loop()
        if getattr(thread, "loop", None) is not loop:
            thread.loop, thread.calls = loop, {}
        calls: dict[httpx2.AsyncClient, int] = thread.calls
        return calls
