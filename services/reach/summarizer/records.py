"""Finds where in a value its records are."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from reach.contracts import wire

Step = str | int

_is_bare = re.compile(r"[A-Za-z_][A-Za-z0-9_]*").fullmatch
_DEEPEST = 32
_WIDEST = 200
_SAMPLE = 8
# Records are what most of a result consists of.
_LEAST_SHARE = 0.4
_LEAST_SCALAR_MAP = 100


class Collection(NamedTuple):
    """A list, or a map keyed by id."""

    steps: tuple[Step, ...]
    value: list[Any] | dict[str, Any]

    @property
    def path(self) -> str:
        return path_of(self.steps)


def path_of(steps: tuple[Step, ...]) -> str:
    """As JMESPath."""
    written = (
        f"[{step}]"
        if isinstance(step, int)
        else f".{step if _is_bare(step) else wire.encode(step).decode()}"
        for step in steps
    )
    return "".join(written).removeprefix(".") or "@"


def members(value: list[Any] | dict[str, Any]) -> Any:
    return value.values() if isinstance(value, dict) else value


def is_keyed(value: dict[str, Any]) -> bool:
    """Whether its keys name records, as opposed to the fields of one."""
    first = list(islice(value.values(), _SAMPLE))
    if len(first) > 2 and all(isinstance(member, dict) for member in first):
        common = set(first[0]).intersection(*first[1:])
        return 2 * len(common) * len(first) >= sum(map(len, first)) > 0
    kinds = {str if isinstance(m, str) else isinstance(m, list | dict) for m in first}
    return len(value) >= _LEAST_SCALAR_MAP and len(kinds) == 1


def collections(value: Any, steps: tuple[Step, ...] = ()) -> Iterator[Collection]:
    """The outermost ones, and those inside a list of one."""
    if len(steps) > _DEEPEST:
        return
    if isinstance(value, list) and value:
        yield Collection(steps, value)
        if len(value) == 1:
            yield from collections(value[0], (*steps, 0))
    elif isinstance(value, dict) and is_keyed(value):
        yield Collection(steps, value)
    elif isinstance(value, dict):
        for key, member in islice(value.items(), _WIDEST):
            yield from collections(member, (*steps, key))


def rough_size(value: Any, samples: int = _SAMPLE) -> float:
    """About its length as JSON, judged by the first members of each long list."""
    if isinstance(value, dict):
        first = list(islice(value.items(), samples if len(value) > _WIDEST else _WIDEST))
        sizes = [len(key) + 4 + rough_size(member, 2) for key, member in first]
    elif isinstance(value, list):
        sizes = [1 + rough_size(member, 2) for member in islice(value, samples)]
    else:
        return len(value) + 2 if isinstance(value, str) else 5
    return 2 + (sum(sizes) / len(sizes) * len(value) if sizes else 0)


def find_records(value: Any) -> Collection | None:
    sized = [(rough_size(found.value), found) for found in collections(value)]
    least = _LEAST_SHARE * rough_size(value)
    large = [(size, found) for size, found in sized if size >= least]
    if not large:
        # Several lists share the result, or one sits beside a long text: take the largest of them.
        total = sum(size for size, found in sized if len(found.value) > 1)
        large = [pair for pair in sized if total >= least and len(pair[1].value) > 1]
    # A list of one is only a wrapper, if there are records inside it.
    best = max(large, key=lambda pair: (len(pair[1].value) > 1, pair[0]), default=None)
    return best[1] if best else None
