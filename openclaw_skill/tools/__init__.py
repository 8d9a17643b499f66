"""OpenClaw's tools, with its names and arguments, over a sandbox."""

from openclaw_skill.tools.catalogue import (
    ALL_TOOLS,
    NETWORK_TOOLS,
    WORKSPACE_TOOLS,
    sandbox_tools,
    tool_schemas,
)

__all__ = ["ALL_TOOLS", "NETWORK_TOOLS", "WORKSPACE_TOOLS", "sandbox_tools", "tool_schemas"]
