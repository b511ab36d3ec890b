"""What an unquoted YAML word means.

Only what JSON would spell the same way is a number, so `on`, `no`, `010`, `12:30` and
`2025-01-31` stay text. Where a schema says what type it wants, that decides.
"""

import re
from decimal import Decimal
from typing import Any

_CONSTANTS = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None), ("~", None), ("", None))
    for spelling in (word, word.title(), word.upper())
}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_is_whole = re.compile(r"0|-?[1-9][0-9]{0,3999}").fullmatch
_is_fraction = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+").fullmatch
_is_numeric = re.compile(r"[-+]?([0-9]{1,99}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?").fullmatch

_NUMBER_KEYS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_FLAG_KEYS = {
    *("required", "nullable", "deprecated", "explode", "readOnly", "writeOnly"),
    *("uniqueItems", "additionalProperties", "approval", "when", "probe", "cache"),
}
# A schema's own `type` says what the values under these keys are.
TYPED_KEYS = frozenset({"enum", "const", "default", "example", "examples"})


def meaning(text: str, key: str | None = None) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if key in _NUMBER_KEYS:
        return _number(text)
    if key in _FLAG_KEYS and text.lower() in _SWITCHES:
        return _SWITCHES[text.lower()]
    if _is_whole(text):
        return int(text)
    if _is_fraction(text):
        if repr(float(text)) == text:
            return float(text)
        if str(Decimal(text)) == text:
            return Decimal(text)  # `1.10` is a number that can still become the text "1.10"
    return text


def typed_meaning(text: str, stated_type: object) -> Any:
    """The meaning of an enum member, a default or an example, given its schema's `type`."""
    types = stated_type if isinstance(stated_type, list) else [stated_type]
    value = meaning(text)
    if text in ("null", "~", ""):
        return None
    if "boolean" in types and isinstance(value, bool):
        return value
    if "number" in types or "integer" in types:
        return _number(text)
    if "string" in types:
        return text
    if "boolean" in types:
        return _SWITCHES.get(text.lower(), value)
    return text if isinstance(value, Decimal) else value


def _number(text: str) -> Any:
    if not _is_numeric(text):
        return text
    return int(text) if text.lstrip("+-").isdecimal() else float(text)
