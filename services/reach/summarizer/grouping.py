"""Counts and sums records by the value of a field."""

from collections import Counter
from collections.abc import Collection
from decimal import Decimal, localcontext
from typing import Any

from reach.contracts import wire
from reach.contracts.codes import Code, ReachError
from reach.contracts.names import did_you_mean
from reach.summarizer.columns import Columns, batches, name_of
from reach.summarizer.fields import EXACT, tally
from reach.summarizer.paging import Selection
from reach.summarizer.queries import Query
from reach.summarizer.records import path_of

_MOST_SUMS = 16


def group(records: list[Any] | dict[str, Any], by: str, named: tuple[str, ...] | None) -> Selection:
    """The largest group first. `by` is a field as the facts name it, or a JMESPath expression."""
    tallies, _ = tally(records)
    fields = {name_of(field): field for field in tallies}
    key_of = Query(path_of(fields[by]) if by in fields else by)
    summable = [f for f, tallied in tallies.items() if tallied.is_summable and f != fields.get(by)]
    if named is None:
        summed = set(sorted(summable, key=len)[:_MOST_SUMS])
    else:
        numeric = {name: field for name, field in fields.items() if tallies[field].is_numeric}
        if (unknown := next((n for n in named if n not in numeric), None)) is not None:
            raise _no_field(f"No field '{unknown[:100]}' holds numbers.", unknown, numeric)
        summed = {numeric[name] for name in named}
    keys: dict[object, Any] = {}
    counts: Counter[object] = Counter()
    sums: dict[object, dict[str, Any]] = {}
    columns = Columns()
    for batch in batches(records):
        batch_keys = list(map(key_of, batch))
        identities = list(map(_identity, batch_keys))
        keys.update(zip(identities, batch_keys, strict=True))
        counts.update(identities)
        for field, values, _ in columns.of(batch):
            if field in summed:
                _add(sums, name_of(field), identities, values)
    if by not in fields and list(keys.values()) == [None]:
        raise _no_field(f"No record has a field '{by[:100]}'.", by, fields)
    groups = [
        {"key": keys[identity], "count": count}
        | ({"sum": sums[identity]} if identity in sums else {})
        for identity, count in counts.most_common()
    ]
    hint = f"Only {_MOST_SUMS} fields are summed. Name others in 'sum'."
    return Selection(groups, hint=hint if named is None and len(summable) > _MOST_SUMS else None)


def _no_field(message: str, name: str, fields: Collection[str]) -> ReachError:
    some = f" Some fields: {', '.join(list(fields)[:12])[:300]}." if fields else ""
    return ReachError(Code.BAD_ARGS, message + (did_you_mean(name, fields) or some))


def _identity(key: Any) -> object:
    """Lists can't be keys in Python, and True would be the same key as 1."""
    return wire.encode_sorted(key) if isinstance(key, bool | list | dict) else key


def _add(
    sums: dict[object, dict[str, Any]], name: str, groups: list[object], values: list[Any]
) -> None:
    with localcontext(EXACT):
        for identity, value in zip(groups, values, strict=True):
            number = Decimal(value) if value and isinstance(value, str) else value
            if type(number) in (int, Decimal):
                totals = sums.setdefault(identity, {})
                totals[name] = totals.get(name, 0) + number
