"""A stored result as a value: JSON as it is, CSV as records, and all other text as a string."""

import re
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec

from reach.contracts.codes import Code, ReachError
from reach.contracts.shaping import CSV, HTML, TSV, Payload
from reach.core.cleaning import clean_text, is_clean_json
from reach.core.documents import LAZY_BYTES, is_too_deep, lazy_list, load
from reach.core.html_text import readable_text
from reach.core.tables import delimiter_of, looks_like_csv, read_rows

# With a leading zero or a plus it is a code or a phone number, which must keep its spelling.
_is_number = re.compile(
    r" *(?!-0 *$)-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+(?:[eE][+-]?[0-9]{1,3})?)? *"
).fullmatch
# What R, pandas, spreadsheets and databases write for a missing number.
_BLANKS = frozenset({"", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"})
_starts_html = re.compile(r"\s*<(?:!doctype html|html)", re.IGNORECASE).match


def read(payload: Payload) -> Any:
    if payload.is_binary:
        raise ReachError(
            Code.BAD_ARGS,
            f"This result is binary ({payload.media_type}). Only a program can fetch it, whole.",
        )
    value = load(payload.body) if payload.is_json else payload.body.decode(errors="replace")
    if not isinstance(value, str):
        return value
    if payload.media_type in (CSV, TSV):
        return _records(value, is_declared=True) or value
    if payload.media_type == HTML or _starts_html(value):
        return clean_text(readable_text(value))
    if value.startswith(("{", "[")):  # many tools answer with JSON as text
        with suppress(ValueError, ArithmeticError, RecursionError):
            compact = msgspec.json.format(value.encode(), indent=-1)
            if is_clean_json(compact) and not is_too_deep(compact):
                return load(compact)
    return (looks_like_csv(value) and _records(value, is_declared=False)) or value


def _records(text: str, *, is_declared: bool) -> list[Any]:
    """Nothing if it is no table with a header, so that it is read as text and nothing is lost.

    Python and MCP tools can't declare CSV. Their text needs even rows and a column of numbers.
    """
    delimiter = delimiter_of(text)
    rows = read_rows(text, delimiter)
    header = next(rows, [])
    if not header or _is_number(header[0]):
        return []
    numeric, blank = set(range(len(header))), set(range(len(header)))
    for row in rows:
        if any(row[len(header) :]) or not (is_declared or len(row) == len(header)):
            return []
        filled = {n for n in numeric if n < len(row) and row[n] not in _BLANKS}
        numeric -= {n for n in filled if not _is_number(row[n])}
        blank -= filled
    numeric -= blank
    if not (is_declared or any(not _is_number(header[n]) for n in numeric)):
        return []
    names = _distinct([name.strip() for name in header])
    records = (
        {
            name: _number(cell) if n in numeric else cell
            for n, (name, cell) in enumerate(zip(names, row, strict=False))
        }
        for row in islice(read_rows(text, delimiter), 1, None)
    )
    return lazy_list(records) if len(text) > LAZY_BYTES else list(records)


def _number(cell: str) -> int | Decimal | None:
    return None if cell in _BLANKS else Decimal(cell) if "." in cell else int(cell)


def _distinct(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        while not name or name in names:
            name = f"{name or 'column'}_{number}"
        names[name] = None
    return list(names)
