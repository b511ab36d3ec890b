"""A result as a model reads it: MCP's content blocks, which the other formats are made from."""

from typing import Any

from msgspec import Raw

from reach.contracts import wire
from reach.contracts.codes import Code
from reach.contracts.messages import Result
from reach.contracts.shaping import MCP_CONTENT

Block = dict[str, Any]


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def content_of(result: Result) -> tuple[list[Block], Raw | None]:
    """The blocks, and the data as JSON if it is an object."""
    blocks, structured = _said(result)
    notes = list(result.meta.warnings)
    if result.code is Code.OK and (original := result.meta.result_id):
        notes.append(
            f"Some of it was left out. find_result reads all, with result_id '{original}'."
        )
    return blocks + [text_block(f"Note: {note}") for note in notes], structured


def text_of(result: Result) -> str:
    return "\n\n".join(map(block_as_text, content_of(result)[0]))


def block_as_text(block: Block) -> str:
    """For a model that takes only text, to which base64 would be noise."""
    inner = block.get("resource", block)
    if "text" in inner:
        return str(inner["text"])
    about = " ".join(str(inner[key]) for key in ("mimeType", "uri") if key in inner)
    return f"[{block['type']} {about}: it can't be shown here]"


def _said(result: Result) -> tuple[list[Block], Raw | None]:
    if not result.ok:
        label = "Error" if result.final else "Not finished"
        return [text_block(f"{label} ({result.code}): {result.error_msg}")], None
    data = wire.encode(result.data)
    if result.meta.media_type == MCP_CONTENT:
        whole = wire.parse(data)
        structured = whole.get("structuredContent")
        return whole["content"], Raw(wire.encode(structured)) if type(structured) is dict else None
    text = wire.parse(data) if data.startswith(b'"') else data.decode()
    return [text_block(text)], Raw(data) if data.startswith(b"{") else None
