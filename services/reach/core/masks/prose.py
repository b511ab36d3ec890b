"""Finds masked fields in text: after a label, in an XML element, or in the column of a table."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice, takewhile

from reach.contracts.shaping import MaskStyle
from reach.core.masks.rules import HIDDEN, Rules
from reach.core.tables import delimiter_of, read_rows

Hide = Callable[[str, MaskStyle], str]

_SEPARATOR = re.compile(r"""[:=：]|(?<=[\w"'])>|\t""")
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
    """Covers `phone: 1`, `phone=1`, `<phone>1</phone>`, and JSON that is cut off or broken."""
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


def mask_csv(text: str, rules: Rules, hide: Hide) -> str:
    """Masks the columns that the first row names. Text that names none is returned as it is."""
    delimiter = delimiter_of(text)
    rows = read_rows(text, delimiter)
    top = list(islice(rows, _TITLE_ROWS))
    # A title or a date may stand above the header, in rows with fewer cells.
    titles = list(takewhile(lambda row: sum(map(bool, row)) == 1, top))
    if len(titles) == len(top) or (titles and _style_of_cell(rules, titles[0][0])):
        titles = []
    rows = chain(top[len(titles) :], rows)
    header = next(rows, [])
    styles = [rules.style_at((), name) or _style_of_cell(rules, name) for name in header]
    if not any(styles):
        return text
    output = io.StringIO()
    ending = "\r\n" if "\r\n" in text else "\n"
    writer = csv.writer(output, delimiter=delimiter, lineterminator=ending)
    writer.writerows([*titles, header])
    for row in rows:
        if len(row) > len(header):
            # A stray delimiter has moved the cells, so any of the later ones may be a masked one.
            first = next(n for n, style in enumerate(styles) if style)
            writer.writerow(row[:first] + [HIDDEN] * (len(row) - first))
        else:
            writer.writerow(_masked_cells(row, styles, hide))
    return output.getvalue()


def looks_like_csv(text: str) -> bool:
    rows = read_rows(text[:8192], delimiter_of(text))
    header = next(rows, [])
    is_header = len(header) > 1 and all(re.fullmatch(r"[\w ()./#%-]{0,64}", n) for n in header)
    return is_header and len(next(rows, [])) == len(header)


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
