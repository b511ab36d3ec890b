"""Takes the binary blocks out of an MCP result, and puts them, or links to them, back."""

import binascii
from typing import Any, NamedTuple

from msgspec import Raw

from reach.contracts import wire
from reach.contracts.shaping import Payload
from reach.core.documents import load


class Attachment(NamedTuple):
    position: int
    # The block as JSON if it goes along whole, or else the bytes to store.
    content: bytes | Payload


def split_media(body: bytes, room: int) -> tuple[bytes, list[Attachment]]:
    """The result without its binary blocks, and those. Media stay whole while there is `room`."""
    result = dict(load(body).items())
    words, attachments = [], []
    for position, block in enumerate(result["content"]):
        is_media = block.get("type") in ("image", "audio")
        holder = block if is_media else block.get("resource", {})
        encoded = holder.get("data" if is_media else "blob")
        if not isinstance(encoded, str):
            words.append(block)
        elif is_media and len(encoded) <= room:
            room -= len(encoded)
            attachments.append(Attachment(position, wire.encode(block)))
        else:
            media_type = holder.get("mimeType") or "application/octet-stream"
            try:
                attachments.append(
                    Attachment(position, Payload(binascii.a2b_base64(encoded), media_type))
                )
            except ValueError:
                words.append(block)
    return wire.encode(result | {"content": words}), attachments


def link_to(result_id: str, stored: Payload) -> bytes:
    return wire.encode(
        {
            "type": "resource_link",
            "name": result_id,
            "uri": f"reach://results/{result_id}",
            "mimeType": stored.media_type,
            "size": len(stored.body),
        }
    )


def with_blocks(words: Raw, blocks: dict[int, bytes]) -> dict[str, Any]:
    result = wire.decode(words, dict[str, Raw])
    content = wire.decode(result["content"], list[Raw])
    for position, block in blocks.items():
        content.insert(position, Raw(block))
    return result | {"content": content}
