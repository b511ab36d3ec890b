"""BM25 over the words of tools, with a weight for each field."""

import heapq
import math
from array import array
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from reach.contracts.tools import Tool
from reach.core.terms import query_terms, spaced, terms

_SATURATION = 0.8
_LENGTH_PENALTY = 0.5
# So many rare words, all found, leave no doubt, however much else the query says.
_DECISIVE_TERMS = 3
_MAX_FIELD_CHARS = 2000
_MAX_QUERY_TERMS = 100


class Match(NamedTuple):
    name: str
    fit: float
    confidence: float


def _fields(tool: Tool) -> list[tuple[str, float, int]]:
    """Each searched text, with its weight and its usual number of terms."""
    parameters = dict(tool.input_schema.get("properties", {}))
    shown = {name: schema for name, schema in parameters.items() if name not in tool.inject}
    questions = [example.question for example in tool.examples]
    return [
        (f"{tool.name} {tool.title or ''}", 2.5, 3),
        (" ".join(tool.keywords + tool.tags), 2.5, 5),
        (tool.description, 1.5, 12),
        (" ".join(questions), 1.0, 12),
        (" ".join(shown), 0.8, 6),
        (" ".join(text for schema in shown.values() for text in _prose(schema)), 0.6, 30),
    ]


def prose_of(tool: Tool) -> str:
    """All that is searched, as words for a language model."""
    return spaced(" ".join(text[:_MAX_FIELD_CHARS] for text, *_ in _fields(tool)))


def _prose(schema: Any, levels: int = 3) -> Iterator[str]:
    """What a parameter's schema says in words: descriptions, choices and inner names."""
    if not isinstance(schema, dict) or not levels:
        return
    yield str(schema.get("description", ""))
    yield from (choice for choice in schema.get("enum", ()) if isinstance(choice, str))
    yield from _prose(schema.get("items"), levels - 1)
    for name, inner in schema.get("properties", {}).items():
        yield name
        yield from _prose(inner, levels - 1)


def _strengths(tool: Tool) -> dict[str, float]:
    """How strongly the tool is about each of its terms, from 0 to 1."""
    counts: dict[str, float] = defaultdict(float)
    for text, weight, usual in _fields(tool):
        found = terms(text[:_MAX_FIELD_CHARS])
        share = weight / (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * len(found) / usual)
        for term in found:
            counts[term] += share
    return {term: count / (count + _SATURATION) for term, count in counts.items()}


class TextIndex:
    """One index serves every agent: no score depends on a tool outside `among`."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._postings: dict[str, tuple[list[str], array[float]]] = {}
        for tool in tools:
            for term, strength in _strengths(tool).items():
                if term not in self._postings:
                    self._postings[term] = [], array("f")
                names, strengths = self._postings[term]
                names.append(tool.name)
                strengths.append(strength)

    def search(self, query: str, among: frozenset[str], limit: int) -> list[Match]:
        """The tools that share a term with the query, best first."""
        fits: dict[str, float] = defaultdict(float)
        worths = []
        for term, weight in islice(query_terms(query[:_MAX_FIELD_CHARS]).items(), _MAX_QUERY_TERMS):
            found = self._holders(term, among)
            rarity = math.log(1 + (len(among) + 0.5) / max(len(found), 1))
            worths.append(worth := rarity * weight)
            for name, strength in found:
                fits[name] += worth * strength
        decisive = sum(heapq.nlargest(_DECISIVE_TERMS, worths)) * 0.8
        best = heapq.nlargest(limit, fits, fits.__getitem__)
        return [Match(name, fits[name], min(1, fits[name] / decisive)) for name in best]

    def _holders(self, term: str, among: Container[str]) -> list[tuple[str, float]]:
        names, strengths = self._postings.get(term, ((), ()))
        return [pair for pair in zip(names, strengths, strict=True) if pair[0] in among]
