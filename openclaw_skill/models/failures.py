"""What a failed model call means: stop the run, give up on this call, or wait and try again."""

import contextlib
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from langchain_core import exceptions as provider
from langchain_core.messages import AIMessage

from openclaw_skill.errors import ContextOverflow, FatalError, ModelError, OpenClawSkillError, Unscorable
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
# Providers report these with a 400 or a 429, or with no status, as they do passing troubles.
_BAD_KEY = re.compile(
    r"API_KEY_INVALID|API key (not valid|expired)"
    r"|Anthropic authentication failed|Unable to locate credentials"
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|specified (\w+ )?API usage limits|credits are depleted"
    r"|exceeded its monthly spending cap|billing_hard_limit|budget has been exceeded",
    re.IGNORECASE,
)
_DAILY_LIMIT = re.compile(r"PerDay|per-day|Too many tokens per day")
_UNKNOWN_MODEL = re.compile(r"model identifier is invalid|on-demand throughput isn|not a valid model ID")
_NO_TOOLS = re.compile(r"does not support tools|--enable-auto-tool-choice|requires --jinja")
_NO_CONNECTION = re.compile("Connect|Timeout|Transport|gaierror")  # HTTP clients share no base class
_SDKS = ("langchain_google_genai", "google.genai", "ollama", "openrouter")  # whose errors have no `body`
_STATUS_IN_TEXT = re.compile(r"\A(?:OpenRouter API.*\(code: |\{.*'code': )(\d{3})\b")  # an error under a 200
_ASKED_WAIT = re.compile(r"retryDelay\W+([\d.]+)s")
_BROKEN_OFF = ("abort", "error", "insufficient_system_resource")
_WORTH_RETRYING = (408, 409, 424, 425, 429)
_OVERLOADED = 529


@dataclass(frozen=True)
class Patience:
    """How long to keep trying."""

    attempts: int = 8
    first_delay: float = 0.1  # seconds; doubles with each attempt, and scales the pauses of a rate limit
    timeout: float = 300  # seconds for one call
    timeouts: int = 3  # a hang is so costly that it gets fewer attempts
    longest_pause: float = 120  # the most that a Retry-After header can ask for
    pauses: int = 25  # for a rate limit, with no call answered between them; then the run stops

    def delay(self, attempt: int) -> float:
        return self.first_delay * 2**attempt * random.uniform(0.5, 1.5)


def status_of(error: BaseException) -> int | None:
    error = _unwrapped(error)
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore's
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    elif isinstance(error, ValueError) and (found := _STATUS_IN_TEXT.match(str(error))):
        status = int(found[1])
    elif type(error).__module__.startswith(_SDKS) and hasattr(error, "code"):
        status = error.code
    else:
        status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    return status if isinstance(status, int) and status > 0 else None


def _unwrapped(error: BaseException) -> BaseException:
    """Gemini's package raises errors of its own, which keep nothing of the response."""
    is_wrapper = type(error).__module__.startswith("langchain_google_genai")
    return error.__cause__ if is_wrapper and error.__cause__ else error


def permanent_failure(error: Exception, model: str) -> OpenClawSkillError | None:
    """The error to raise at once, or None if the same call may yet succeed."""
    if isinstance(error, OpenClawSkillError):
        return error
    status, code, text = status_of(error), getattr(error, "code", None), str(error)
    is_filtered = status == 403 or (status is None and text.startswith("Azure"))
    if is_filtered and _MODERATED.search(text):
        return RejectedRequest(f"model {model} rejected the request (content filter): {describe(error)}")
    if reason := _why_nothing_will_work(error, model):
        return FatalError(f"{reason}: {describe(error)}")
    rejected = status is not None and 400 <= status < 500 and status not in _WORTH_RETRYING
    too_long = re.search(_OVERFLOW if rejected else _NEVER_FITS, text, re.IGNORECASE)
    if isinstance(error, provider.ContextOverflowError) or too_long:
        return ContextOverflow(f"the prompt overflows the context of model {model}: {describe(error)}")
    if rejected or (isinstance(error, provider.ModelError) and not error.is_retryable):
        reason = f" ({code})" if code else ""
        return RejectedRequest(f"model {model} rejected the request{reason}: {describe(error)}")
    return None


def _why_nothing_will_work(error: Exception, model: str) -> str | None:
    status, text = status_of(error), f"{getattr(error, 'code', '')} {error}"
    refused = provider.ModelAuthenticationError | provider.ModelPermissionDeniedError
    if status == 402 or (status and _NO_CREDIT.search(text)):
        return f"the account for model {model} has no credit"
    if status in (401, 403) or isinstance(error, refused) or _BAD_KEY.search(text):
        return f"model {model} refused the credentials ({status or 401})"
    if status == 404 or isinstance(error, provider.ModelNotFoundError) or _UNKNOWN_MODEL.search(text):
        return f"the server does not know model {model}"
    if status == 429 and _DAILY_LIMIT.search(text):
        return f"model {model} has used up its daily quota"
    if status and _NO_TOOLS.search(text):
        return f"model {model} cannot call tools on this server, and these tasks need them"
    return None


def is_rate_limit(error: BaseException) -> bool:
    """Whether the server asks for fewer calls."""
    return status_of(error) in (429, _OVERLOADED) or isinstance(error, provider.ModelRateLimitError)


def is_unreachable(error: BaseException) -> bool:
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    is_refused = re.search(r"\b(ConnectError|EndpointConnectionError|ClientConnectorError)\b", names)
    return (
        bool(is_refused) or type(error) is ConnectionError or isinstance(error, provider.ModelConnectionError)
    )


def refuse_broken_off(reply: AIMessage) -> None:
    """vLLM, DeepSeek and some gateways report an outage under status 200."""
    if (reason := reply.response_metadata.get("finish_reason")) in _BROKEN_OFF:
        raise ConnectionAbortedError(f"the server broke off its reply (finish_reason: {reason})")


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
    from_sdk = (
        isinstance(error, provider.ModelError)
        or (hasattr(error, "status_code") and hasattr(error, "body"))
        or type(error).__module__.startswith(_SDKS)
        or getattr(error, "operation_name", "").startswith(("Converse", "InvokeModel"))
    )
    return model_failure(error, agent) if from_sdk or status_of(error) in (None, 401) else None


def model_failure(error: Exception, agent: str) -> OpenClawSkillError | None:
    """What a failed call of an agent's own model means, or None if it is an ordinary outage."""
    return permanent_failure(error, agent) or (RateLimited(agent, error) if is_rate_limit(error) else None)


class RejectedRequest(ModelError):
    """The server will never accept this request."""


class RateLimited(Unscorable):
    """A model that a user's agent calls by itself met a rate limit, so the whole rollout has to wait."""

    def __init__(self, agent: str, error: Exception) -> None:
        super().__init__(f"a model of agent {agent} met a rate limit: {describe(error)}")
        self.error = error


def retry_after(error: Exception) -> float:
    """The seconds that the server asked us to wait, or 0."""
    if asked := _ASKED_WAIT.search(str(error)):
        return float(asked[1])
    headers = _headers(_unwrapped(error))
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError, TypeError):
        # By the server's own clock, which ours may differ from.
        now = parsedate_to_datetime(headers["date"]) if "date" in headers else datetime.now(UTC)
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - now).total_seconds())
    return 0.0


def _headers(error: BaseException) -> Mapping[str, str]:
    response = getattr(error, "response", error)
    if isinstance(response, Mapping):
        return dict(response.get("ResponseMetadata", {}).get("HTTPHeaders", {}))
    return getattr(response, "headers", None) or {}
