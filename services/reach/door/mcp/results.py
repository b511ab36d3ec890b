"""A Result as the answer to `tools/call`."""

from typing import Any

from msgspec import Raw

from reach.client.content import Block, content_of, text_block
from reach.contracts import wire
from reach.contracts.messages import Result
from reach.contracts.tools import Tool
from reach.core.catalog import Catalog

# Where MCP's Python SDK and its reference servers put a text, to make an object of it.
_WRAPPERS = (["result"], ["content"])


def tool_result(result: Result, catalog: Catalog) -> dict[str, Any]:
    blocks, structured = content_of(result)
    told = {
        "reach/code": result.code,
        "reach/call_id": result.call_id,
        "reach/trace_id": result.trace_id,
        "reach/meta": result.meta,
    }
    answer = {"content": blocks, "isError": not result.ok, "_meta": told}
    if structured is not None:
        answer["structuredContent"] = structured
        tool = catalog.tools.get(result.meta.tool or "")
        if tool and tool.remote_name and not result.meta.media_type:
            blocks[0] = _unwrapped(tool, structured) or blocks[0]
    return answer


def _unwrapped(tool: Tool, structured: Raw) -> Block | None:
    """The text as the tool's server gave it: a file should not reach the model escaped."""
    fields = list((tool.returns or {}).get("properties", ()))
    if fields not in _WRAPPERS:
        return None
    value = wire.decode(structured, dict[str, Raw])
    if list(value) != fields or not (text := bytes(value[fields[0]])).startswith(b'"'):
        return None
    return text_block(wire.parse(text))
