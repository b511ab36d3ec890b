"""CSV as people really save it."""

import csv
import re
from collections.abc import Iterator

from reach.contracts.limits import MAX_RESULT_BYTES

csv.field_size_limit(MAX_RESULT_BYTES)

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def lines_of(text: str) -> Iterator[str]:
    """The lines with their endings, one at a time."""
    return (line[0] for line in _LINE.finditer(text))


def delimiter_of(text: str) -> str:
    header = re.sub(r'"[^"]*"', "", text[:8192]).lstrip("\r\n").partition("\n")[0]
    return max(",;\t", key=header.count)


def read_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """The rows that hold anything."""
    return (row for row in csv.reader(lines_of(text), delimiter=delimiter) if any(row))
