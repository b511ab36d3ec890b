"""Finds masked fields in text: after a label, in an XML element, or in the column of a table."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice, takewhile
from statistics import mode

from reach.contracts.shaping import MaskStyle
from reach.core.masks.embedded import with_plain_letters
from reach.core.masks.rules import HIDDEN, Rules
from reach.core.tables import delimiter_of, read_rows

Hide = Callable[[str, MaskStyle], str]

# As opposed to the name of a column, which may well be `2026` or `sales_2026`.
looks_like_value = re.compile(r"\s*[+(]?\d[\d ().,-]{4}|[^@]{1,64}@").match

_SEPARATOR = re.compile(r"""[:=：]|(?<=[\w"'])>|\t|(?<=\w) (?=\+?\d{7})""")
_NUMBER = re.compile(r"\+?\d+")
_LABEL_BACKWARDS = re.compile(r"""\)?[^:=：<>\t\n,;{}()]*""")
_ELEMENT = re.compile(r"<([\w:.-]+)[^<>]*$")
_LONGEST_LABEL = 80
_TITLE_ROWS = 10
_LEAD = re.compile(r"""[=>]?(?:\*\*)?(?:\s*(?=["'\[{\d+])|[ \t]*)""")
_QUOTED = re.compile(r"""(\\*["'])((?:(?!\1)(?:\\.|[^\\]))*+)""", re.DOTALL)
_BARE_IN_JSON = re.compile(r"[^,}\]\r\n]*")
_BARE_IN_QUERY = re.compile(r"""(?:[^\s&;,"'<>]| (?![\w.-]+=))*""")
_BARE_IN_PROSE = re.compile(r"""(?:[^\r\n\t,;|"，；。]|,(?! ?[\w ]{1,30}[:=]))*""")
_IN_PARENTHESES = re.compile(r"[^)\r\n]*")
_INDENTED_BLOCK = re.compile(r"(?:[|>]-?)?(?:\r?\n(?:[ \t]|- )[^\r\n]*)+")
_BRACKET = re.compile(r""""(?:\\.|[^\\"])*+"|[\[\]{}]""")


def mask_labelled(text: str, rules: Rules, hide: Hide) -> str:
    """Covers `phone: 1`, `phone=1`, `<phone>1</phone>`, `phone 1234567`, and broken JSON."""
    pieces, done = [], 0
    for separator in _SEPARATOR.finditer(text):
        at = separator.start()
        if at < done:
            continue
        before = text[max(done, at - _LONGEST_LABEL) : at]
        element = _ELEMENT.search(before) if separator[0] == ">" else None
        label = element[1] if element else _label_of(before, separator[0])
        if not label or not (style := rules.style_of_label(label)):
            continue
        if element:
            start, end = at + 1, text.find(f"</{label}", at)
            end = len(text) if end < 0 else end
        else:
            start, end = _value_after(text, at + 1, before[-1:], separator[0])
        value = text[start:end].rstrip()
        if value and value not in ("null", "None") and not value.startswith(HIDDEN):
            pieces += [text[done:start], HIDDEN if value[0] in "[{<" else hide(value, style)]
            done = start + len(value)
    return "".join([*pieces, text[done:]])


def _label_of(before: str, separator: str) -> str:
    length = 0 if separator == ">" else _end(_LABEL_BACKWARDS, before[::-1], 0)
    return before[len(before) - length :]


def _value_after(text: str, start: int, last: str, separator: str) -> tuple[int, int]:
    if separator == " ":
        return start, _end(_NUMBER, text, start)
    start = _end(_LEAD, text, start)
    if quoted := _QUOTED.match(text, start):
        return quoted.span(2)
    if text.startswith(("[", "{"), start):
        depth = 0
        for mark in _BRACKET.finditer(text, start):
            depth += (mark[0] in "[{") - (mark[0] in "]}")
            if depth == 0:
                return start, mark.end()
        return start, len(text)
    if last == ")" and text.startswith("(", start):  # as databases say it: (phone)=(1)
        return start + 1, _end(_IN_PARENTHESES, text, start + 1)
    if block := _INDENTED_BLOCK.match(text, start):
        return block.span()
    if last in "\"'":
        return start, _end(_BARE_IN_JSON, text, start)
    return start, _end(_BARE_IN_QUERY if separator == "=" else _BARE_IN_PROSE, text, start)


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def mask_csv(text: str, rules: Rules, hide: Hide, inside: Callable[[str], str]) -> str:
    """Masks the columns that the header names, and with `inside` what the other cells hold."""
    if not rules.is_mentioned(with_plain_letters(text)):
        return text
    delimiter = delimiter_of(text)
    rows = read_rows(text, delimiter)
    top = list(islice(rows, _TITLE_ROWS))
    # A title or a date may stand above the header, in rows with fewer cells.
    width = mode(map(len, reversed(top))) if top else 0
    titles = list(takewhile(lambda row: _is_title(row, width, rules), top[:-1]))
    header, *first_rows = top[len(titles) :] or [[]]
    styles = [rules.style_at((), name) or _style_of_cell(rules, name) for name in header]
    output, is_changed = io.StringIO(), False
    ending = "\r\n" if "\r\n" in text else "\n"
    writer = csv.writer(output, delimiter=delimiter, lineterminator=ending)
    for number, row in enumerate(chain(titles, [header], first_rows, rows)):
        shown = _masked_row(row, [] if number <= len(titles) else styles, rules, hide)
        shown = [inside(now) if now == was else now for now, was in zip(shown, row, strict=True)]
        is_changed |= shown != row
        writer.writerow(shown)
    return output.getvalue() if is_changed else text


def _is_title(row: list[str], width: int, rules: Rules) -> bool:
    is_short = sum(map(bool, row)) == 1 or len(row) < width
    return is_short and not any(_style_of_cell(rules, cell) for cell in row)


def _pair_style(row: list[str], rules: Rules) -> MaskStyle | None:
    """In a table of two columns, a name may label its row."""
    return _style_of_cell(rules, row[0]) if len(row) == 2 and looks_like_value(row[1]) else None


def _masked_row(
    row: list[str], styles: list[MaskStyle | None], rules: Rules, hide: Hide
) -> list[str]:
    if style := _pair_style(row, rules):
        return [row[0], hide(row[1], style)]
    if not any(styles):
        return row
    if len(row) > len(styles):
        # A stray delimiter has moved the cells, so any of the later ones may be a masked one.
        first = next(n for n, style in enumerate(styles) if style)
        return row[:first] + [HIDDEN] * (len(row) - first)
    return list(_masked_cells(row, styles, hide))


def mask_tables(text: str, rules: Rules, hide: Hide) -> str:
    """Covers tables drawn with `|`, as in Markdown and in the text of an HTML page."""
    lines = text.split("\n")
    styles: list[MaskStyle | None] = []
    for number, line in enumerate(lines):
        cells = line.split("|")
        if len(cells) != len(styles):
            styles = []
        if len(cells) == 1 or not line.strip("|-: \r"):
            continue
        named = [_style_of_cell(rules, cell) for cell in cells]
        if any(styles):
            cells = list(_masked_cells(cells, styles, hide))
        # A name heads a column in the first row; in a table of two columns it may label a row.
        filled = [n for n, cell in enumerate(cells) if cell.strip()]
        is_pair = len(filled) == 2 and (styles or re.search(r"[\d@]", cells[filled[1]]))
        if is_pair and (style := named[filled[0]]):
            cells[filled[1]] = f" {hide(cells[filled[1]].strip(), style)} "
            named = [None] * len(cells)
        styles = styles or named
        lines[number] = "|".join(cells)
    return "\n".join(lines)


def _style_of_cell(rules: Rules, cell: str) -> MaskStyle | None:
    return rules.style_of_label(cell) if len(cell) <= _LONGEST_LABEL else None


def _masked_cells(cells: list[str], styles: list[MaskStyle | None], hide: Hide) -> Iterator[str]:
    for cell, style in zip(cells, styles, strict=False):
        value = cell.strip()
        yield cell.replace(value, hide(value, style)) if style and value else cell
