"""Hides masked values, wherever in a value or a text they are."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from functools import partial
from itertools import chain, repeat
from typing import Any

from reach.contracts import wire
from reach.contracts.shaping import MaskRule, MaskStyle
from reach.core.cleaning import clean_value
from reach.core.documents import dict_like, list_like
from reach.core.masks.echoes import Echoes
from reach.core.masks.prose import looks_like_csv, mask_csv, mask_labelled, mask_tables
from reach.core.masks.rules import HIDDEN, Mask, compiled, hide

_Path = tuple[str, ...]
_NAMING_KEYS = ("name", "key", "field", "Name", "Key")
_HEADER_KEYS = ("columns", "headers", "header", "fields")
_ROW_KEYS = ("rows", "data", "values")
_LONGEST_NAME = 80
_is_field_name = re.compile(r"[a-z_][A-Za-z_]*").fullmatch


def masks_for(
    rule_sets: Iterable[Mapping[str, MaskRule]],
    roles: Collection[str] = (),
    domains: Collection[str] = (),
) -> tuple[Mask, ...]:
    """The masks of several tools that hold for an agent with these roles and domains."""
    return tuple(
        Mask(name, rule.style, rule.pattern)
        for rules in rule_sets
        for name, rule in rules.items()
        if not any(role in roles for role in rule.except_roles)
        and not any(domain in domains for domain in rule.except_domains)
    )


class Masker:
    """Masks one result. It remembers what it hid, and hides that wherever else it appears.

    What the masks cover in `beside`, such as the call's arguments, counts as hidden already.
    """

    def __init__(self, masks: tuple[Mask, ...], key: bytes | None, beside: Any = None) -> None:
        self._rules = compiled(masks)
        self._key = key
        self._echoes = Echoes()
        self._fields(beside, ())

    def mask(self, value: Any) -> Any:
        value = self._fields(value, ())
        return self._echoed(value) if self._echoes else value

    def mask_table(self, text: str) -> str:
        """For text that is known to be CSV, whose first row is no label of what follows."""
        text = mask_csv(text, self._rules, self._hide)
        header, newline, rows = text.partition("\n")
        rows = mask_labelled(rows, self._rules, self._hide) if "\t" not in header else rows
        return header + newline + self._echoes.mask(self.patterns(rows))

    def _hide(self, text: str, style: MaskStyle) -> str:
        shown = hide(text, style, self._key)
        self._echoes.add(text, shown)
        return shown

    def hidden(self, value: Any, style: MaskStyle) -> Any:
        if value is None:
            return None
        if isinstance(value, list):
            return list_like(value, (self.hidden(item, style) for item in value))
        if isinstance(value, dict):
            self.hidden(list(value.values()), "redact")
            return HIDDEN
        return HIDDEN if isinstance(value, bool) else self._hide(str(value), style)

    def _fields(self, value: Any, parents: _Path) -> Any:
        if isinstance(value, str):
            return self._text(value, parents)
        if isinstance(value, list):
            if len(value) > 1 and (styles := self._column_styles(value[0], parents)):
                return list_like(value, chain(value[:1], self._rows(value[1:], styles, parents)))
            return list_like(value, (self._fields(item, parents) for item in value))
        if isinstance(value, dict):
            return dict_like(value, self._members(value, parents))
        if self._rules.patterns and type(value) is int:
            shown = self.patterns(str(value))
            return value if shown == str(value) else shown
        return value

    def _members(self, value: dict[str, Any], parents: _Path) -> Iterable[tuple[str, Any]]:
        rules = self._rules
        for key, item in value.items():
            style = rules.style_at(parents, key)
            if not style and key in ("value", "Value"):  # {"name": "phone", "value": ...}
                names = (name for k in _NAMING_KEYS if isinstance(name := value.get(k), str))
                style = next(filter(None, (rules.style_at(parents, name) for name in names)), None)
            if style:
                item = self.hidden(item, style)
            elif key in _ROW_KEYS and isinstance(item, list):  # {"columns": [...], "rows": [[...]]}
                headers = (self._column_styles(value.get(k), parents) for k in _HEADER_KEYS)
                styles, below = next(filter(None, headers), None), (*parents, key)
                rows = self._rows(item, styles, below) if styles else self._fields(item, below)
                item = list_like(item, rows) if styles else rows
            else:
                item = self._fields(item, (*parents, key)[-rules.reach :] if rules.reach else ())
            yield self.patterns(key) if rules.patterns else key, item

    def _column_styles(self, header: Any, parents: _Path) -> list[MaskStyle | None] | None:
        """If this is a list of column names, and a mask covers one of them."""
        if type(header) is not list:
            return None
        names = [name.get("name") if isinstance(name, dict) else name for name in header]
        if not all(isinstance(name, str) and len(name) <= _LONGEST_NAME for name in names):
            return None
        styles = [self._rules.style_at(parents, str(name)) for name in names]
        return styles if any(styles) else None

    def _rows(self, rows: list[Any], styles: list[MaskStyle | None], at: _Path) -> Iterable[Any]:
        for row in rows:
            if isinstance(row, list):
                cells = zip(row, chain(styles, repeat(None)), strict=False)
                yield [
                    self.hidden(c, style) if style else self._fields(c, at) for c, style in cells
                ]
            else:
                yield self._fields(row, at)

    def _text(self, text: str, parents: _Path) -> str:
        if text.lstrip().startswith(("{", "[")) and (inner := _inner_json(text)) is not None:
            masked = self._fields(inner, parents)
            # Written anew also if a key is repeated: the text holds a value that was not parsed.
            written = wire.encode(masked).decode()
            return text if masked == inner and written.count(":") == text.count(":") else written
        if not self._rules.is_mentioned(text):
            return self.patterns(text)
        if "\n" in text and looks_like_csv(text):
            return self.mask_table(text)
        if "|" in text:
            text = mask_tables(text, self._rules, self._hide)
        return self.patterns(mask_labelled(text, self._rules, self._hide))

    def patterns(self, text: str) -> str:
        for pattern, style in self._rules.patterns:
            text = pattern.sub(partial(self._hide_match, style), text)
        return text

    def _hide_match(self, style: MaskStyle, found: re.Match[str]) -> str:
        return found[0] and self._hide(found[0], style)

    def _echoed(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._echoes.mask(value)
        if isinstance(value, list):
            return list_like(value, map(self._echoed, value))
        if isinstance(value, dict):
            members = ((self._echoed_key(k), self._echoed(v)) for k, v in value.items())
            return dict_like(value, members)
        if type(value) is int and (shown := self._echoes.mask(str(value))) != str(value):
            return shown
        return value

    def _echoed_key(self, key: str) -> str:
        return key if _is_field_name(key) else self._echoes.mask(key)


def _inner_json(text: str) -> Any:
    try:
        return clean_value(json.loads(text, parse_float=Decimal, strict=False))
    except (ValueError, ArithmeticError, RecursionError):
        return None
