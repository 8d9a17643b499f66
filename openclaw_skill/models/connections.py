"""An HTTP client for hundreds of concurrent calls to one server."""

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
        self._calls: dict[httpx2.AsyncClient, int] = {}

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        pool = next((pool for pool, calls in self._calls.items() if calls < _CALLS_PER_POOL), None)
        pool = pool or DefaultAsyncHttpxClient(verify=self._tls)
        self._calls[pool] = self._calls.get(pool, 0) + 1
        try:
            return await pool.send(request, **options)
        finally:
            self._calls[pool] -= 1
