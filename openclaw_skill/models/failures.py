"""What a failed model call means: stop the run, give up on this call, or wait and try again."""

import contextlib
import random
import re
from dataclasses import dataclass

from langchain_core import exceptions as provider

from openclaw_skill.errors import ContextOverflow, FatalError, ModelError, OpenClawSkillError
from openclaw_skill.redaction import describe

# These mean an overflow with any status or none: some servers report one as their own error or a rate limit.
_NEVER_FITS = (
    r"exceeds? (the )?(\w+ )?context.(length|window|size)|maximum context length|context_length_exceeded"
    r"|(prompt|input) is too long|request too large for"
)
_OVERFLOW = (
    rf"{_NEVER_FITS}|context.(length|window|size)|maximum model length|too many tokens"
    r"|input token count|`inputs` tokens"
)
_MODERATED = re.compile(r"flagged|content.(filter|policy)", re.IGNORECASE)
_NO_CONNECTION = re.compile("Connect|Timeout|Transport|gaierror")  # HTTP clients share no base class
_WORTH_RETRYING = (408, 409, 425, 429)


@dataclass(frozen=True)
class Patience:
    """How long to keep trying."""

    attempts: int = 8
    first_delay: float = 0.1  # seconds; doubles with each attempt
    timeout: float = 300  # seconds for one call
    timeouts: int = 3  # a hang is so costly that it gets fewer attempts
    longest_pause: float = 120  # the most that a Retry-After header can ask for

    def delay(self, attempt: int) -> float:
        return self.first_delay * 2**attempt * random.uniform(0.5, 1.5)


def status_of(error: BaseException) -> int | None:
    status = getattr(error, "status_code", None) or getattr(_response(error), "status_code", None)
    return status if isinstance(status, int) else None


def permanent_failure(error: Exception, model: str) -> OpenClawSkillError | None:
    """The error to raise at once, or None if the same call may yet succeed."""
    if isinstance(error, OpenClawSkillError):
        return error
    status, code = status_of(error), getattr(error, "code", None)
    refused = provider.ModelAuthenticationError | provider.ModelPermissionDeniedError
    if status == 403 and _MODERATED.search(str(error)):
        return RejectedRequest(f"model {model} rejected the request (content filter): {describe(error)}")
    if status in (401, 403) or isinstance(error, refused):
        return FatalError(f"model {model} refused the credentials ({status or 401}): {describe(error)}")
    if status == 404 or isinstance(error, provider.ModelNotFoundError):
        return FatalError(f"the server does not know model {model}: {describe(error)}")
    if status == 402 or code == "insufficient_quota":
        return FatalError(f"the account for model {model} has no credit: {describe(error)}")
    rejected = status is not None and 400 <= status < 500 and status not in _WORTH_RETRYING
    too_long = re.search(_OVERFLOW if rejected else _NEVER_FITS, str(error), re.IGNORECASE)
    if isinstance(error, provider.ContextOverflowError) or too_long:
        return ContextOverflow(f"the prompt overflows the context of model {model}: {describe(error)}")
    if rejected or (isinstance(error, provider.ModelError) and not error.is_retryable):
        reason = f" ({code})" if code else ""
        return RejectedRequest(f"model {model} rejected the request{reason}: {describe(error)}")
    return None


def is_outage(error: BaseException) -> bool:
    """Whether a server was down, overloaded or out of reach, in any client library's words."""
    if (status := status_of(error)) is not None:
        return status >= 500 or status in _WORTH_RETRYING
    if isinstance(error, provider.ModelError):
        return error.is_retryable
    if any(_NO_CONNECTION.search(kind.__name__) for kind in type(error).__mro__):
        return True
    causes = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    return any(cause and is_outage(cause) for cause in [*causes, *_wrapped(error)])


def _wrapped(error: BaseException) -> list[BaseException]:
    return [argument for argument in error.args if isinstance(argument, BaseException)]


def agents_model_failure(error: Exception, agent: str) -> OpenClawSkillError | None:
    """The same for a user's agent, where a plain HTTP error, such as a 404, may well be a tool's."""
    from_sdk = isinstance(error, provider.ModelError) or (
        hasattr(error, "status_code") and hasattr(error, "body")
    )
    return permanent_failure(error, agent) if from_sdk or status_of(error) in (None, 401) else None


class RejectedRequest(ModelError):
    """The server will never accept this request."""


def retry_after(error: Exception) -> float:
    """The seconds that the server asked us to wait, or 0."""
    with contextlib.suppress(ValueError):
        return max(0.0, float(getattr(_response(error), "headers", {}).get("retry-after", 0)))
    return 0.0


def _response(error: BaseException) -> object:
    return getattr(error, "response", None)
