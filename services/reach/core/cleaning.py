"""Takes out the characters that a model should never read, and leaves all other text as it is."""

import codecs
import re
from collections import deque
from typing import Any

from reach.contracts.limits import MIB
from reach.core.documents import dict_like, list_like

_UNSEEN = re.compile(
    r"(?=[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\U000e0000-\U000e007f])(?:"
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\x9c]*(?:\x07|\x1b\\|\x9c)"  # titles, links and other strings
    r"|\x1b(?:[()#%][0-~]|[78=>DEHMc])"
    r"|.)",
    re.DOTALL,
)
_NOT_CONTROLS = bytes([*b"\t\r\n", *range(0x20, 0x7F), *range(0x80, 0x100)])
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_ESCAPED_UNSEEN = re.compile(rb"\\(?:[bf]|u00(?:[0189]|7[fF])|u[dD][bB]40)")
# Looking for one byte first is many times quicker than a pattern.
_ENCODED_UNSEEN = ((b"\xc2", re.compile(rb"\xc2[\x80-\x9f]")), (b"\xf3", re.compile(rb"\xf3\xa0")))


def clean_text(text: str) -> str:
    if text.isprintable() or _is_clean(text):
        return text
    return _SURROGATE.sub("\ufffd", _UNSEEN.sub("", text))


def clean_value(value: Any) -> Any:
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, list):
        return list_like(value, map(clean_value, value))
    if isinstance(value, dict):
        return dict_like(value, ((clean_text(k), clean_value(v)) for k, v in value.items()))
    return value


def is_clean_json(text: bytes) -> bool:
    """True only if valid JSON has nothing to take out. Much quicker than parsing it."""
    if b"\x7f" in text or (b"\\" in text and _ESCAPED_UNSEEN.search(text)):
        return False
    if text.isascii():
        return True
    try:
        # In slices: as one string, a large text can take four times its size.
        slices = (text[start : start + MIB] for start in range(0, len(text), MIB))
        deque(codecs.iterdecode(slices, "utf-8"), maxlen=0)
    except UnicodeDecodeError:
        return False
    return not _has_encoded_unseen(text)


def _is_clean(text: str) -> bool:
    """Judged as bytes, which is several times quicker than a pattern."""
    try:
        encoded = text.encode()
    except UnicodeEncodeError:
        return False
    return not (encoded.translate(None, _NOT_CONTROLS) or _has_encoded_unseen(encoded))


def _has_encoded_unseen(text: bytes) -> bool:
    return any(lead in text and pattern.search(text) for lead, pattern in _ENCODED_UNSEEN)
