"""Request bodies: JSON, forms, multipart and plain content. Each comes with its Content-Type."""

import base64
import mimetypes
import re
from typing import Any, NamedTuple
from urllib.parse import unquote

import aiohttp

from reach.contracts import wire
from reach.contracts.shaping import JSON
from reach.executor.web.fields import Field, bad_argument, field_pairs, joined
from reach.executor.web.plan import Plan, Slot
from reach.executor.web.pool import Body
from reach.executor.web.styles import as_text

_BINARY = "application/octet-stream"
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?:;[\w-]+=[^;,]*)*);base64,", re.ASCII)
_FILE_NAME = re.compile(r";(?:file)?name=([^;]*)")
_UNFIT_FOR_A_NAME = re.compile(r'[\x00-\x1f\x7f"]')


class File(NamedTuple):
    content: bytes
    name: str | None = None
    media_type: str | None = None


def encode_fields(plan: Plan, fields: list[Field]) -> tuple[Body, str]:
    if plan.kind == "form":
        return joined(field_pairs(fields, plan)).encode(), plan.content_type
    if plan.kind == "multipart":
        writer = _multipart(plan, fields)
        return writer, writer.content_type
    return wire.encode({slot.name: value for _, slot, value in fields}), plan.content_type


def encode_whole(plan: Plan, value: Any) -> tuple[Body, str]:
    """A body that is one argument."""
    argument = str(plan.whole_body)
    if plan.kind == "json":
        return wire.encode(value), plan.content_type
    if plan.kind == "raw":
        return _file(argument, value).content, plan.content_type
    if not isinstance(value, dict):
        raise bad_argument(argument, "must be an object")
    return encode_fields(plan, [(key, Slot("body", key), item) for key, item in value.items()])


def _file(argument: str, value: Any) -> File:
    """Text is the content itself, and a base64 `data:` URL is any other content."""
    text = as_text(value)
    if not (head := _DATA_URL.match(text)):
        return File(text.encode())
    try:
        content = base64.b64decode("".join(text[head.end() :].split()), validate=True)
    except ValueError:
        raise bad_argument(argument, "is a data: URL whose content is not base64") from None
    name = _FILE_NAME.search(head[2])
    return File(content, unquote(name[1]) if name else None, head[1])


def _multipart(plan: Plan, fields: list[Field]) -> aiohttp.MultipartWriter:
    writer = aiohttp.MultipartWriter("form-data")

    def add(content: bytes | str, media_type: str | None, **names: str) -> None:
        part = writer.append(content, {"Content-Type": media_type} if media_type else None)
        safe = {key: _UNFIT_FOR_A_NAME.sub("_", name) for key, name in names.items()}
        part.set_content_disposition("form-data", quote_fields=False, **safe)

    for argument, slot, value in fields:
        if slot.file:
            for item in value if isinstance(value, list) else [] if value is None else [value]:
                file = _file(argument, item)
                media_type = file.media_type or slot.content_type or _BINARY
                name = file.name or slot.name + (mimetypes.guess_extension(media_type) or "")
                add(file.content, media_type, name=slot.name, filename=name)
            continue
        first = value[0] if value and isinstance(value, list) else value
        is_json = slot.style == "json" or (slot.style is None and isinstance(first, dict))
        for name, text in field_pairs([(argument, slot, value)], plan, str):
            add(text, slot.content_type or (JSON if is_json else None), name=name)
    return writer
