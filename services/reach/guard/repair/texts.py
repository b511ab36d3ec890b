"""Values that a model wrote as text: JSON, numbers and booleans."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from reach.contracts import wire
from reach.guard.intake import check_depth, too_deep

_FENCE = re.compile(r"(`{3,}+|~{3,}+|`)(?:json[c5]?+|javascript|js)?+(.*)\1", re.S | re.I)
# Matches whole strings too, so that a comma inside one is left alone.
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?|[\[{]\s*+,)|,(?=\s*+[}\]])', re.S)
_NUMBER = re.compile(r"[+-]?(\d{1,400}(\.\d{1,400})?|\.\d{1,400})([eE][+-]?\d{1,2})?")
_BOOLEANS = {"true": True, "false": False}


def parse_json(text: str) -> Any:
    """Raises `ValueError` for anything but whole, plain JSON."""
    try:
        value = wire.parse(text)
    except RecursionError:
        raise too_deep() from None
    check_depth(value)
    return value


def tidy_json(text: str) -> str:
    """Without a code fence around it, and without trailing commas."""
    text = text.strip().removeprefix("\ufeff")
    if fenced := _FENCE.fullmatch(text):
        text = fenced[2].strip()
    return _TRAILING_COMMA.sub(r"\1", text)


def scalars(text: str, kinds: list[str]) -> Iterator[Any]:
    """The number or boolean that the text spells, if one of these kinds is wanted."""
    text = text.strip()
    if "boolean" in kinds and text.lower() in _BOOLEANS:
        yield _BOOLEANS[text.lower()]
    elif ("number" in kinds or "integer" in kinds) and _NUMBER.fullmatch(text):
        number = Decimal(text)
        if "number" in kinds:
            yield wire.parse(str(number))
        elif number == int(number) and not text.endswith(".000"):  # 1.000 may be a thousand
            yield int(number)
