"""Model specs, the embedded model, and calls that are retried, stored and schema-checked."""

from openclaw_skill.models.client import Model, ModelPool
from openclaw_skill.models.failures import Patience
from openclaw_skill.models.spec import ModelLike, model_name, resolve_model
from openclaw_skill.models.usage import Usage

__all__ = ["Model", "ModelLike", "ModelPool", "Patience", "Usage", "model_name", "resolve_model"]
