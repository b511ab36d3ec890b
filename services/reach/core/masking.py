"""Hides the values of masked fields."""

from collections.abc import Mapping
from typing import Any

from reach.contracts.shaping import MaskStyle

HIDDEN = "***"


def _hide(value: Any, style: MaskStyle) -> Any:
    if value is None:
        return None
    if style == "redact" or isinstance(value, dict | list):
        return HIDDEN
    text = str(value)
    if style == "email":
        local, at, domain = text.rpartition("@")
        return f"{local[:1]}{HIDDEN}@{domain}" if at else HIDDEN
    shown = 4 if style == "last4" else 6
    return HIDDEN + text[-shown:] if len(text) > shown else HIDDEN


def apply_masks(value: Any, masks: Mapping[str, MaskStyle], path: str = "") -> Any:
    """A copy with each masked field hidden. A mask names a field at any depth, or a dotted path."""
    if isinstance(value, list):
        return [apply_masks(item, masks, path) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _hide(item, style)
        if (style := masks.get(key) or masks.get(path + key))
        else apply_masks(item, masks, f"{path}{key}.")
        for key, item in value.items()
    }
