"""The result of `tools/call`, in the plainest form that loses nothing."""

from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from reach.contracts import wire
from reach.contracts.codes import Code
from reach.contracts.shaping import MCP_CONTENT, TEXT, Payload
from reach.executor.connectors.base import Delivery, ToolFailure
from reach.executor.connectors.rpc.channel import read_result
from reach.executor.web.content import is_json_document

_NULL = msgspec.Raw(b"null")
_compact = partial(msgspec.json.format, indent=-1)


class _Called(msgspec.Struct, rename="camel"):
    content: Any = None
    # Left as it came: building a large one would hold up the executor's other calls.
    structured_content: msgspec.Raw = _NULL
    is_error: Any = False
    result_type: Any = None


def payload_of(raw: msgspec.Raw) -> Payload:
    result = read_result(raw, _Called)
    if result.result_type == "input_required":
        message = "The tool asks its user for more input, which the gateway can't pass on."
        raise ToolFailure(Code.TOOL_ERROR, message, Delivery.ANSWERED)
    content, structured = result.content, result.structured_content
    is_structured = structured != _NULL
    blocks = [b for b in content if isinstance(b, dict)] if isinstance(content, list) else []
    texts = [str(block.get("text", "")) for block in blocks if block.get("type") == "text"]
    if result.is_error:
        said = "\n".join(texts) or (is_structured and bytes(structured).decode(errors="replace"))
        raise ToolFailure(Code.TOOL_ERROR, said or "The tool failed.", Delivery.ANSWERED)
    if len(texts) == len(blocks):
        if not texts or (is_structured and _are_copies(texts, structured)):
            return Payload(bytes(structured))
        if not is_structured and len(texts) == 1:
            body = texts[0].encode()
            return Payload(body) if is_json_document(body) else Payload(body, TEXT)
    kept = {"structuredContent": structured} if is_structured else {}
    return Payload(wire.encode({"content": blocks} | kept), MCP_CONTENT)


def _is_copy(text: str, value: Any) -> bool:
    with suppress(msgspec.DecodeError, RecursionError):
        return bool(text == value or wire.parse(text) == value)
    return False


def _are_copies(texts: list[str], raw: msgspec.Raw) -> bool:
    """SDKs wrap a value that is no object in a field, and give each item of a list a block."""
    with suppress(msgspec.DecodeError, RecursionError):
        if len(texts) == 1 and _compact(texts[0].encode()) == _compact(raw):
            return True
    structured: Any = read_result(raw, object)
    is_wrapper = isinstance(structured, dict) and len(structured) == 1
    inner = next(iter(structured.values())) if is_wrapper else structured
    if len(texts) == 1 and (_is_copy(texts[0], structured) or _is_copy(texts[0], inner)):
        return True
    return isinstance(inner, list) and len(inner) == len(texts) and all(map(_is_copy, texts, inner))
