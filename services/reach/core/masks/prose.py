"""Finds masked fields in text: after a label, or in an XML element."""

import re

from reach.core.masks.rules import HIDDEN, LONGEST_LABEL, Hide, Rules

_SEPARATOR = re.compile(r"""[:=：]|(?<=[\w"'])>|\t|(?<=\w) (?=\+?\d{7})""")
_NUMBER = re.compile(r"\+?\d+")
_LABEL_BACKWARDS = re.compile(r"""\)?[^:=：<>\t\n,;{}()]*""")
_ELEMENT = re.compile(r"<([\w:.-]+)[^<>]*$")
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
        before = text[max(done, at - LONGEST_LABEL) : at]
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
