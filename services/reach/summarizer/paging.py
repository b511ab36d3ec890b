"""Cuts a list, an object or a text into pages that fit a budget and together hold all of it."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from reach.contracts import wire
from reach.contracts.limits import MAX_WHOLE_RESULT_BYTES
from reach.contracts.shaping import DEFAULT_BUDGET, Page
from reach.summarizer.abridging import SAFE_SHARE, abridge, cost, tokens_of
from reach.summarizer.records import Step, path_of

# A long line counts as several, each small enough for any page. The cuts don't depend on the
# budget, so an offset means the same in every call.
_LINE = re.compile(r"[\x00-\t\x0b-\x7f]{0,240}\n|[\x00-\t\x0b-\x7f]{81,240}|[^\n]{1,80}\n?")


class Selection(NamedTuple):
    """What a call of `find_result` pages through."""

    value: Any
    # The query that gives the value, or the list that its items were picked from.
    query: str | None = None
    positions: list[int] | None = None
    path: str | None = None
    hint: str | None = None


def lines_of(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def count_lines(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def page_of(selection: Selection, offset: int, limit: int | None, budget: int) -> Page:
    """With a budget of 0, a page is as large as a whole result may be."""
    value = selection.value
    if not isinstance(value, str | list | dict):
        return Page(value, 1, None, hint=selection.hint)
    total = _total(value)
    offset = min(offset, total)
    end = min(offset + (limit or total), total)
    frame = _page(selection, [], total + 1, total)
    if budget:
        room, measure = int(budget * SAFE_SHARE) - tokens_of(frame), cost
    else:
        room, measure = MAX_WHOLE_RESULT_BYTES - len(wire.encode(frame)), _bytes
    items = _items(value, offset, end)
    taken = list(_fitting(items, room, measure))
    if taken or offset == end:
        return _page(selection, _joined(value, taken), total, offset + len(taken))
    first = next(iter(_items(value, offset, offset + 1)))
    if isinstance(value, str):
        return _page(selection, first, total, offset + 1)
    return _abridged(selection, first, offset, int((budget or DEFAULT_BUDGET) * SAFE_SHARE))


def _total(value: Any) -> int:
    return sum(1 for _ in _LINE.finditer(value)) if isinstance(value, str) else len(value)


def _items(value: Any, start: int, end: int) -> Iterable[Any]:
    if isinstance(value, str):
        return islice(lines_of(value), start, end)
    if isinstance(value, dict):
        return ({key: value[key]} for key in islice(value, start, end))
    return (value[position] for position in range(start, end))


def _bytes(value: Any, room: int) -> int:
    return len(wire.encode(value))


def _fitting(items: Iterable[Any], room: int, measure: Callable[[Any, int], int]) -> Iterator[Any]:
    for item in items:
        room -= measure(item, room) + 1
        if room < 0:
            return
        yield item


def _joined(like: Any, items: list[Any]) -> Any:
    if isinstance(like, dict):
        return {key: value for item in items for key, value in item.items()}
    return "".join(items) if isinstance(like, str) else items


def _page(selection: Selection, value: Any, total: int, end: int) -> Page:
    if end >= total:
        return Page(value, total, None, selection.path, hint=selection.hint)
    hint = f"For more, repeat this call with offset {end}. {selection.hint or ''}".strip()
    return Page(value, total, end, selection.path, hint=hint)


def _abridged(selection: Selection, item: Any, offset: int, room: int) -> Page:
    """A page with one item that is too large for any, and the query that pages through that."""
    is_member = isinstance(selection.value, dict)
    step: Step = selection.positions[offset] if selection.positions else offset
    if is_member:
        [(step, item)] = item.items()
    page = _page(selection, None, len(selection.value), offset + 1)
    if selection.query is not None:
        start = "" if selection.query == "@" else f"{selection.query} | "
        page.abridged = start + path_of((step,))
        page.hint = f"Cut short: read all of it with `abridged` as query. {page.hint or ''}".strip()
    left = room - tokens_of(page)
    while True:
        shown = abridge(item, left - tokens_of(step))
        page.value = {step: shown} if is_member else [shown]
        if (excess := tokens_of(page) - room) <= 0 or left <= 0:
            return page
        left -= max(excess, left // 10)
