"""Removes the secrets that an upstream echoes."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, quote_plus

from msgspec.structs import replace

from reach.contracts.messages import Progress
from reach.contracts.shaping import Payload
from reach.core.masks.rules import HIDDEN

_HIDDEN = HIDDEN.encode()
# A shorter secret may well be an ordinary word or number in a result.
_DISTINCTIVE_LENGTH = 8
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')


def redact_text(text: str, secrets: Iterable[str]) -> str:
    data = text.encode()
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        for spelling in _spellings(secret):
            if len(secret) >= _DISTINCTIVE_LENGTH:
                data = data.replace(spelling, _HIDDEN)
            else:
                data = re.sub(rb"(?<!\w)%b(?!\w)" % re.escape(spelling), _HIDDEN, data)
    return data.decode()


def redact_progress(progress: Progress, secrets: Iterable[str]) -> Progress:
    return replace(progress, message=progress.message and redact_text(progress.message, secrets))


def redact_payload(payload: Payload, secrets: tuple[str, ...]) -> Payload:
    for spelling in _distinctive_spellings(secrets):
        if spelling not in payload.body:
            continue
        if payload.is_json and spelling.isdigit():
            payload.body = _redact_in_strings(payload.body, spelling)
        else:
            payload.body = payload.body.replace(spelling, _HIDDEN)
    return payload


def _redact_in_strings(body: bytes, spelling: bytes) -> bytes:
    return _JSON_STRING.sub(lambda found: found[0].replace(spelling, _HIDDEN), body)


@lru_cache(maxsize=256)
def _distinctive_spellings(secrets: tuple[str, ...]) -> list[bytes]:
    long_enough = (secret for secret in secrets if len(secret) >= _DISTINCTIVE_LENGTH)
    return sorted({s for secret in long_enough for s in _spellings(secret)}, key=len, reverse=True)


def _spellings(secret: str) -> set[bytes]:
    """As it is, inside a URL, and inside a JSON string as common encoders write it."""
    in_json = json.dumps(secret)[1:-1]
    texts = {
        secret,
        quote(secret),
        quote(secret, safe=""),
        quote_plus(secret),
        in_json,
        json.dumps(in_json)[1:-1],  # JSON in a text that is in JSON
        json.dumps(secret, ensure_ascii=False)[1:-1],
        in_json.replace("/", "\\/"),
        re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", in_json),
        re.sub("[<>&=']", lambda found: f"\\u{ord(found[0]):04x}", in_json),
        re.sub("[<>&+']", lambda found: f"\\u{ord(found[0]):04X}", in_json),
    }
    return {text.encode() for text in texts}
