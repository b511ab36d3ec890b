"""Turns records into columns, a batch at a time, so that the work on each runs at C speed."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any

from reach.summarizer.records import Step, members, path_of

Field = tuple[Step, ...]

MOST_FIELDS = 300
# A batch of this many stays in the processor's cache while its columns are read.
_BATCH = 512
_DEEPEST = 4
_WIDEST_ROW = 16


def name_of(field: Field) -> str:
    """A record's own field goes by its name, a nested one by its path."""
    if len(field) == 1 and isinstance(field[0], str):
        return field[0]
    return path_of(field)


def batches(records: list[Any] | dict[str, Any]) -> Iterator[list[Any]]:
    """Only one batch of a huge result is parsed at a time, also if it has few, large records."""
    is_lazy = type(records) not in (list, dict)
    size = min(len(records) // 32 + 1, _BATCH) if is_lazy else _BATCH
    rest = iter(members(records))
    while batch := list(islice(rest, size)):
        yield batch


class Columns:
    """Follows the first `MOST_FIELDS` fields that it meets at each depth."""

    def __init__(self) -> None:
        self._known: list[set[Field]] = [set() for _ in range(_DEEPEST)]
        self.is_complete = True

    def of(
        self, values: list[Any], field: Field = ()
    ) -> Iterator[tuple[Field, list[Any], set[type]]]:
        """Each field with a value for every record, None where it has none, and their types."""
        types = set(map(type, values))
        has_objects = any(issubclass(kind, dict) for kind in types)
        is_rows = not field and list in types
        if not (has_objects or is_rows) or len(field) == _DEEPEST:
            yield field, values, types
            return
        if any(not issubclass(kind, dict | list | None) for kind in types):
            yield field, values, types
        if has_objects:
            objects = values if types == {dict} else list(map(_as_object, values))
            for key, column in self._split(objects, field).items():
                yield from self.of(column, (*field, key))
        if is_rows:
            rows = [row if isinstance(row, list) else () for row in values]
            width = max(map(len, rows))
            self.is_complete &= width <= _WIDEST_ROW
            for n in range(min(width, _WIDEST_ROW)):
                yield from self.of([row[n] if n < len(row) else None for row in rows], (n,))

    def _split(self, objects: list[dict[str, Any]], field: Field) -> dict[str, list[Any]]:
        # Most records all have the same keys, which spares a pass to collect them.
        if set(map(len, objects)) == {len(objects[0])} and len(objects[0]) <= MOST_FIELDS:
            with suppress(KeyError):
                columns = {key: list(map(itemgetter(key), objects)) for key in objects[0]}
                return {
                    key: column for key, column in columns.items() if self._follows((*field, key))
                }
        keys = [
            key
            for key in dict.fromkeys(chain.from_iterable(objects))
            if self._follows((*field, key))
        ]
        return {key: list(map(dict.get, objects, repeat(key))) for key in keys}

    def _follows(self, field: Field) -> bool:
        known = self._known[len(field) - 1]
        if len(known) < MOST_FIELDS:
            known.add(field)
        self.is_complete &= field in known
        return field in known


def _as_object(value: Any) -> dict[str, Any]:
    if type(value) is dict:
        return value
    return dict(value.items()) if isinstance(value, dict) else {}
