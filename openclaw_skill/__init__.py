"""Learn agent skills from checkable tasks, prove them on held-out tasks, and use them in LangGraph."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from openclaw_skill._public import *  # noqa: F403
else:
    # LangChain takes a second to import, so the public names load on first use.
    def __getattr__(name: str) -> object:
        if name != "__all__" and (name.startswith("_") or find_spec(f"{__name__}.{name}")):
            raise AttributeError(name)
        return getattr(import_module("openclaw_skill._public"), name)
