"""The result of `tools/call`, in the plainest form that loses nothing."""

from contextlib import suppress
from typing import Any

import msgspec

from reach.contracts import wire
from reach.contracts.codes import Code
from reach.contracts.shaping import MCP_CONTENT, TEXT, Payload
from reach.executor.connectors.base import Delivery, ToolFailure


def payload_of(result: dict[str, Any]) -> Payload:
    if result.get("resultType") == "input_required":
        message = "The tool asks its user for more input, which the gateway can't pass on."
        raise ToolFailure(Code.TOOL_ERROR, message, Delivery.ANSWERED)
    content, structured = result.get("content"), result.get("structuredContent")
    blocks = [b for b in content if isinstance(b, dict)] if isinstance(content, list) else []
    texts = [str(block.get("text", "")) for block in blocks if block.get("type") == "text"]
    if result.get("isError"):
        said = "\n".join(texts) or (structured and wire.encode(structured).decode())
        raise ToolFailure(Code.TOOL_ERROR, said or "The tool failed.", Delivery.ANSWERED)
    if len(texts) == len(blocks):
        if not texts or (structured is not None and _are_copies(texts, structured)):
            return Payload(wire.encode(structured))
        if structured is None and len(texts) == 1:
            body = texts[0].encode()
            return Payload(body) if _is_document(body) else Payload(body, TEXT)
    kept = {} if structured is None else {"structuredContent": structured}
    return Payload(wire.encode({"content": blocks} | kept), MCP_CONTENT)


def _is_document(body: bytes) -> bool:
    """Only an object or an array: a text such as `007` or `true` stays the text that it is."""
    with suppress(msgspec.DecodeError, RecursionError):
        return isinstance(wire.parse(body), dict | list)
    return False


def _is_copy(text: str, value: Any) -> bool:
    with suppress(msgspec.DecodeError, RecursionError):
        return bool(text == value or wire.parse(text) == value)
    return False


def _are_copies(texts: list[str], structured: Any) -> bool:
    """SDKs wrap a value that is no object in a field, and give each item of a list a block."""
    is_wrapper = isinstance(structured, dict) and len(structured) == 1
    inner = next(iter(structured.values())) if is_wrapper else structured
    if len(texts) == 1 and (_is_copy(texts[0], structured) or _is_copy(texts[0], inner)):
        return True
    return isinstance(inner, list) and len(inner) == len(texts) and all(map(_is_copy, texts, inner))
