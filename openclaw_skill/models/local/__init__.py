"""The embedded model: a LangChain chat model on transformers, with no key or server.

A call goes from `chat` through `prompts` to a `generation`, which the `engine` advances in batches
on a `runner`, and comes back through `replies`. A `syntax` is the model's syntax at both ends.
Torch is imported when a model is loaded.
"""

from openclaw_skill.models.local.chat import ChatLocal
from openclaw_skill.models.local.template import tool_template

__all__ = ["ChatLocal", "tool_template"]
