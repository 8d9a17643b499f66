"""A LangSmith client that sends no credential, and that an outage cannot hold up."""

import io
import logging
import time
from collections.abc import Mapping
from typing import Any

import requests
from langsmith import Client
from langsmith.run_trees import get_cached_client
from pydantic import BaseModel
from urllib3.util import Retry

from openclaw_skill.redaction import redact, remember_secret

logger = logging.getLogger(__name__)

_TIMEOUT = (3, 10)  # seconds to connect, and to answer
_PAUSE_SECONDS = 30
_BACKGROUND = ("/info", "/runs/multipart", "/runs/batch", "/feedback")
PAUSED = "LangSmith is out of reach"
_RETRY = Retry(
    connect=1,
    read=0,
    status=2,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,
    backoff_factor=0.5,
    raise_on_status=False,
    respect_retry_after_header=False,
)


def new_client() -> Client:
    return Client(session=_PausingSession(), retry_config=_RETRY)


def applications_client() -> Client | None:
    """The one from `langsmith.configure` or earlier traces, if there is one."""
    try:
        # Where there is none, the SDK would make one for the whole process. No client takes this argument.
        return get_cached_client(only_if_it_exists=True)
    except TypeError:
        return None


class _PausingSession(requests.Session):
    """After a failure, requests fail at once for a while.

    The SDK retries each queued batch before it lets the process exit, which in an outage takes minutes.
    """

    _paused_until = 0.0
    _warned = False

    def request(self, method: Any, url: Any, *args: Any, **kwargs: Any) -> requests.Response:
        if time.monotonic() >= self._paused_until:
            try:
                response = super().request(method, url, *args, **{**kwargs, "timeout": _TIMEOUT})
                if response.status_code < 500 and response.status_code not in (401, 429):
                    return response
                self._pause(f"status {response.status_code}")
            except requests.RequestException as error:
                self._pause(type(error).__name__)
        if not url.endswith(_BACKGROUND):
            raise requests.ConnectionError(PAUSED)
        # Told of the failure, the SDK would repeat our one warning for each batch that it drops.
        dropped = requests.Response()
        dropped.status_code, dropped.raw = 202, io.BytesIO(b"{}")
        return dropped

    def _pause(self, cause: str) -> None:
        self._paused_until = time.monotonic() + _PAUSE_SECONDS
        if not self._warned:
            self._warned = True
            logger.warning("Cannot send to LangSmith (%s): some traces are lost. The run goes on.", cause)


class Redacting:
    """Stands in for a client. LangChain traces errors whole, and a provider's may quote the key."""

    def __init__(self, client: Client) -> None:
        self._client = client
        remember_secret(client.api_key or "")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def create_run(self, **run: Any) -> None:
        self._client.create_run(**_scrubbed_run(run))

    def update_run(self, **run: Any) -> None:
        self._client.update_run(**_scrubbed_run(run))


def _scrubbed_run(run: dict[str, Any]) -> dict[str, Any]:
    content = ("inputs", "outputs", "error", "extra", "events", "serialized", "tags")
    return run | scrubbed({name: run[name] for name in content if name in run})


def scrubbed(value: Any) -> Any:
    """The value itself if it shows no credential, or else a plain copy without."""
    text = value if isinstance(value, str) else repr(value)
    if (clean := redact(text)) == text:
        return value
    if isinstance(value, BaseModel | Mapping):
        return {key: scrubbed(part) for key, part in dict(value).items()}
    return [scrubbed(part) for part in value] if isinstance(value, list | tuple) else clean
