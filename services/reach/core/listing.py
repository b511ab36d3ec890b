"""A tool as a model's client lists it."""

from typing import Any

from reach.contracts.model import derived
from reach.contracts.tools import Tool
from reach.core.schemas import visible_schema


@derived
def mcp_definition(tool: Tool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": visible_schema(tool),
        "annotations": {
            "readOnlyHint": tool.effect == "read",
            "destructiveHint": tool.effect == "destructive",
            "idempotentHint": tool.effect == "read" or tool.idempotent,
        },
        "_meta": {"reach/version": tool.version},
    }
