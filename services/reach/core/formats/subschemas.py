"""Walks a JSON Schema, never mistaking an example or a property's name for a keyword."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from reach.contracts.model import Schema

COMBINERS = ("allOf", "anyOf", "oneOf")
_HOLD_SCHEMAS = frozenset(
    {*COMBINERS, "items", "prefixItems", "additionalProperties", "contains", "not"}
    | {"if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
)
_NAME_SCHEMAS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
)


def rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """A copy with `change` applied to every schema in it, the inner ones first."""
    if isinstance(schema, list):
        return [rewrite(inner, change) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword in _HOLD_SCHEMAS.intersection(schema):
        copy[keyword] = rewrite(schema[keyword], change)
    for keyword in _NAME_SCHEMAS.intersection(schema):
        copy[keyword] = {name: rewrite(inner, change) for name, inner in schema[keyword].items()}
    return change(copy)


def resolve(root: Schema, reference: str) -> Schema:
    """The target of a `#/...` reference. Any other gives the schema that admits everything."""
    target: Any = root if reference == "#" or reference.startswith("#/") else None
    for step in unquote(reference).split("/")[1:]:
        members = dict(enumerate(target)) if isinstance(target, list) else target or {}
        name = step.replace("~1", "/").replace("~0", "~")
        target = members.get(int(name) if isinstance(target, list) else name)
    return target if isinstance(target, dict) else {}


def parts(root: Schema, schema: Any, combiners: tuple[str, ...] = COMBINERS) -> list[Schema]:
    """The schema, and all that apply to the same value through references and combiners."""
    found: dict[int, Schema] = {}
    waiting = [schema]
    for part in waiting:
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            waiting += [inner for keyword in combiners for inner in part.get(keyword, ())]
            waiting += [resolve(root, part["$ref"])] if "$ref" in part else []
    return list(found.values())


def with_note(schema: Schema, note: str) -> Schema:
    """Says in words what a provider can't be told in the schema."""
    return schema | {"description": f"{schema.get('description', '')} {note}".strip()}
