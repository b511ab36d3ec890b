"""The exact facts about a value, the most telling first, as far as there is room."""

from itertools import islice
from typing import Any

from reach.summarizer.abridging import cost, tokens_of
from reach.summarizer.columns import Field, name_of
from reach.summarizer.fields import Tally, tally
from reach.summarizer.records import Collection, collections, rough_size

_MOST_LISTS = 5
_FEW_FIELDS = 24
_NOTE_TOKENS = 8


class Facts:
    def __init__(self, value: Any, records: Collection | None) -> None:
        self._basics: dict[str, Any] = {}
        self._fields: dict[str, dict[str, Any]] = {}
        self._ranked: list[str] = []
        self._is_complete = True
        if records:
            self._basics = {"path": records.path, "count": len(records.value)}
            self._tally(records)
        elif isinstance(value, dict):
            self._basics = {"keys": len(value)}
        others = [
            c
            for c in collections(value)
            if len(c.value) > 1 and c.steps != (records and records.steps)
        ]
        others.sort(key=lambda found: -rough_size(found.value))
        self._lists = {found.path: len(found.value) for found in islice(others, _MOST_LISTS)}

    def within(self, room: int) -> dict[str, Any]:
        facts = dict(self._basics)
        if self._lists and cost(self._lists, room // 4) <= room // 4:
            facts["other_lists"] = self._lists
        if "count" not in facts:
            return facts
        left, chosen = room - tokens_of(facts) - _NOTE_TOKENS, {}
        for name in self._ranked:
            told = self._fields[name]
            # One field's long categories must not push out all the others.
            if cost(told, room // 2) > min(room // 2, left):
                told = {fact: value for fact, value in told.items() if fact != "counts"}
            if (needed := cost({name: told}, left) - 1) < left:
                chosen[name] = told
                left -= needed
        facts["fields"] = {name: chosen[name] for name in self._fields if name in chosen}
        if not self._is_complete:
            facts["more_fields"] = "many"
        elif len(chosen) < len(self._fields):
            facts["more_fields"] = len(self._fields) - len(chosen)
        return facts

    def _tally(self, records: Collection) -> None:
        tallies, self._is_complete = tally(records.value)
        ranks = {}
        for field, tallied in tallies.items():
            if (name := name_of(field)) not in self._fields or len(field) == 1:
                self._fields[name] = told = tallied.facts(len(records.value))
                ranks[name] = _rank(field, tallied, told)
        self._ranked = sorted(ranks, key=ranks.__getitem__)
        # Past the first few dozen fields, links only take room from the preview.
        self._ranked[_FEW_FIELDS:] = [n for n in self._ranked[_FEW_FIELDS:] if not _is_link(n)]


def _is_link(name: str) -> bool:
    return name.lower().endswith(("url", "uri", "href", "self"))


def _rank(field: Field, tallied: Tally, told: dict[str, Any]) -> float:
    """Lower for what varies, is near the top of a record, and is short to tell."""
    categories = told.get("counts", {})
    if len(categories) == 1 or ("min" in told and told["min"] == told["max"]):
        kind = 3.0
    elif "sum" in told or (categories and max(map(len, categories)) <= 32):
        kind = 0
    elif "min" in told:
        kind = 2 if tallied.is_label and tallied.is_numeric and not categories else 0.5
    else:
        kind = 2.5
    if _is_link(name_of(field)):
        kind += 3
    return kind + len(field)
