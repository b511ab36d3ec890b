"""Counts and sums records by the value of a field."""

from collections import Counter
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


def group(records: list[Any] | dict[str, Any], by: str) -> Selection:
    """The largest group first. `by` is a field as the facts name it, or a JMESPath expression."""
    tallies, _ = tally(records)
    fields = {name_of(field): field for field in tallies}
    key_of = Query(path_of(fields[by]) if by in fields else by)
    summable = [f for f, tallied in tallies.items() if tallied.is_summable and f != fields.get(by)]
    summed = set(sorted(summable, key=len)[:_MOST_SUMS])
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
        advice = did_you_mean(by, fields) or f" Some fields: {', '.join(list(fields)[:12])[:300]}."
        raise ReachError(Code.BAD_ARGS, f"No record has a field '{by[:100]}'.{advice}")
    groups = [
        {"key": keys[identity], "count": count}
        | ({"sum": sums[identity]} if identity in sums else {})
        for identity, count in counts.most_common()
    ]
    hint = f"Only {_MOST_SUMS} fields are summed. For others, select them with a query."
    return Selection(groups, hint=hint if len(summable) > _MOST_SUMS else None)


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
