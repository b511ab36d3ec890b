"""What an HTTP answer means: a result, or a failure and how far the request got."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import msgspec

from reach.contracts import wire
from reach.contracts.codes import Code
from reach.contracts.http import ResultEnvelope
from reach.contracts.shaping import HTML, Payload
from reach.core.html_text import readable_text
from reach.executor.connectors.base import Delivery, ToolFailure
from reach.executor.web.content import read_payload
from reach.executor.web.redaction import redact_text
from reach.executor.web.styles import as_text
from reach.executor.web.transport import Reply

_ERROR_BYTES = 65_536
_fields_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_SECONDS = re.compile(r"\d{1,9}(\.\d+)?")


def payload_of(reply: Reply) -> Payload:
    return read_payload(reply.headers.get("Content-Type", ""), reply.body)


def json_at(payload: Payload, path: str) -> bytes | None:
    """The JSON text at a dotted path. Nothing else in the answer is built, however large it is."""
    found = msgspec.Raw(payload.body)
    try:
        for key in path.split("."):
            found = _fields_of(found)[key]
    except (KeyError, ValueError, RecursionError):
        return None
    return bytes(found)


def text_at(payload: Payload, path: str) -> str | None:
    """A field as text, so that `0` is not `false`, but `"200"` is `200`."""
    with suppress(ValueError, ArithmeticError):
        if found := json_at(payload, path):
            return as_text(wire.parse(found))
    return None


def error_text(reply: Reply, secrets: Iterable[str]) -> str:
    payload = payload_of(reply)
    if not reply.body or payload.is_binary:
        return "no explanation"
    text = payload.body[:_ERROR_BYTES].decode(errors="ignore")
    return redact_text(readable_text(text) if payload.media_type == HTML else text, secrets)


def retry_after_ms(reply: Reply) -> int | None:
    header = reply.headers.get("Retry-After", "").strip()
    if _SECONDS.fullmatch(header):
        return round(float(header) * 1000)
    with suppress(ValueError, OverflowError):
        if moment := parsedate_tz(header):
            return max(0, round((mktime_tz(moment) - time.time()) * 1000))
    return None


def status_failure(
    reply: Reply, secrets: Iterable[str], *, is_write: bool, can_renew: bool
) -> ToolFailure:
    status = reply.status
    delivery = Delivery.REFUSED_UNRUN if status in (401, 429) else Delivery.ANSWERED
    if is_write and status in (502, 504):
        # A proxy says so when it has passed the request on and heard nothing back.
        delivery = Delivery.UNKNOWN
    return ToolFailure(
        Code.RATE_LIMITED if status == 429 else Code.TOOL_ERROR,
        f"The tool answered HTTP {status}: {error_text(reply, secrets)}",
        delivery,
        transient=can_renew or status in (408, 429) or (status >= 500 and status != 501),
        status=status,
        retry_after_ms=retry_after_ms(reply),
    )


def open_envelope(payload: Payload, envelope: ResultEnvelope, secrets: Iterable[str]) -> Payload:
    """An answer without the envelope's field is no envelope, and passes as it is."""
    if (verdict := text_at(payload, envelope.field)) is None:
        return payload
    is_listed = verdict in map(as_text, envelope.success or envelope.failure or [])
    if is_listed == (envelope.failure is not None):
        said = text_at(payload, envelope.message) if envelope.message else None
        if said in (None, "", "null"):
            said = payload.body[:_ERROR_BYTES].decode(errors="ignore")
        message = redact_text(f"The tool failed with {envelope.field} {verdict}: {said}", secrets)
        raise ToolFailure(Code.TOOL_ERROR, message, Delivery.ANSWERED)
    data = json_at(payload, envelope.data) if envelope.data else None
    return Payload(data) if data else payload
