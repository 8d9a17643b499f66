"""openclaw-skill.toml: named models, roles, and defaults for the commands' options."""

from openclaw_skill.config.file import Config, current_config, use_config
from openclaw_skill.config.named import NamedModel, Price

__all__ = ["Config", "NamedModel", "Price", "current_config", "use_config"]
