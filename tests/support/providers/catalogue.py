"""Each provider's real LangChain package, pointed at a loopback server with a dummy key."""

import os
from dataclasses import dataclass, field

from langchain.chat_models import init_chat_model

from tests.support.providers.server import KEY

_CLAUDE = "claude-fable-5-1"
_AWS = {"aws_access_key_id": "dummy", "aws_secret_access_key": KEY, "region_name": "us-east-1"}
_AZURE = {"api_key": KEY, "api_version": "2025-04-01-preview"}
_FORGOTTEN = ("AWS_", "AZURE_", "BEDROCK_", "DEEPSEEK_", "GEMINI_", "GOOGLE_", "OLLAMA_", "OPENROUTER_")


@dataclass(frozen=True)
class Offer:
    spec: str  # with {url} if that is part of it
    address: str = "base_url"
    path: str = ""
    settings: dict = field(default_factory=lambda: {"api_key": KEY})
    learns: bool = False  # its name hides what it is, so it is refused until the refusal is acted on

    def model(self, server, **changes):
        """A chat model object, as a user would make it, or a spec that holds the address."""
        if "{url}" in self.spec:
            return self.spec.format(url=server.url)
        settings = {"max_retries": 0, self.address: server.root + self.path, **self.settings, **changes}
        return init_chat_model(self.spec, **settings)


OFFERS = {
    "openai chat": Offer("openai:gpt-4.1", path="/v1"),
    "openai responses": Offer("openai:gpt-5.6", path="/v1"),
    "openai by url": Offer("gpt-5.6-luna@{url}", learns=True),
    "azure": Offer(
        "azure_openai:gpt-4.1", "azure_endpoint", settings={**_AZURE, "azure_deployment": "older"}
    ),
    "azure gpt-5.6": Offer(
        "azure_openai:work", "azure_endpoint", settings={**_AZURE, "azure_deployment": "work"}, learns=True
    ),
    "anthropic": Offer(f"anthropic:{_CLAUDE}"),
    "gemini": Offer("google_genai:gemini-3.1-pro-preview"),
    "bedrock": Offer(f"bedrock:us.anthropic.{_CLAUDE}", "endpoint_url", settings=_AWS),
    "bedrock converse": Offer(f"bedrock_converse:us.anthropic.{_CLAUDE}", "endpoint_url", settings=_AWS),
    "openrouter": Offer("openrouter:anthropic/claude-fable-5.1", path="/api/v1"),
    "deepseek": Offer("deepseek:deepseek-v4-pro", path="/v1"),
    "deepseek by url": Offer("deepseek-v4-pro@{url}"),
    "deepseek renamed": Offer("thinker@{url}", learns=True),
    "ollama": Offer("ollama:qwen3", settings={}),
    "vllm": Offer("kimi-k2@{url}"),
}
CLAUDES = ("anthropic", "bedrock", "bedrock converse", "openrouter")


def isolate(monkeypatch, server):
    """No SDK finds a real key, a profile, a metadata service or its default host. Specs find the server."""
    for name in [name for name in os.environ if name.startswith(_FORGOTTEN)]:
        monkeypatch.delenv(name)
    keys = ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GOOGLE", "OPENROUTER", "DEEPSEEK")
    environment = {
        **{f"{name}_API_KEY": KEY for name in keys},
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": server.root,
        "OPENAI_BASE_URL": server.url,
        "OPENAI_API_VERSION": _AZURE["api_version"],
        "AZURE_OPENAI_ENDPOINT": server.root,
        "ANTHROPIC_BASE_URL": server.root,
        "GOOGLE_GEMINI_BASE_URL": server.root,
        "OPENROUTER_API_BASE": f"{server.root}/api/v1",
        "DEEPSEEK_API_BASE": server.url,
        "OLLAMA_HOST": server.root,
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
