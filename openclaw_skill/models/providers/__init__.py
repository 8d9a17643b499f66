"""What each provider needs beyond what its LangChain package does. Every call to one passes through here."""

from openclaw_skill.models.providers.adapting import adapted, provider_of

__all__ = ["adapted", "provider_of"]
