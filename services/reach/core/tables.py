"""CSV as people really save it."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

from reach.contracts.limits import MAX_RESULT_BYTES

csv.field_size_limit(MAX_RESULT_BYTES)

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def _lines_of(text: str) -> Iterator[str]:
    """The lines with their endings, one at a time."""
    return map(itemgetter(0), _LINE.finditer(text))


def delimiter_of(text: str) -> str:
    """The one that the first line with any has most of."""
    first = re.search(r"[,;\t].*", re.sub(r'"[^"]*"', "", text[:8192]))
    return max(",;\t", key=first[0].count) if first else ","


def read_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """The rows that hold anything."""
    return filter(any, csv.reader(_lines_of(text), delimiter=delimiter))


def looks_like_csv(text: str) -> bool:
    rows = read_rows(text[:8192], delimiter_of(text))
    header = next(rows, [])
    is_header = len(header) > 1 and all(re.fullmatch(r"[\w ()./#%-]{0,64}", n) for n in header)
    return is_header and any(len(row) == len(header) for row in islice(rows, 3))
