"""The part of OpenAPI 3.0's schemas that Gemini takes: no references, and one type a schema."""

from typing import Any

from reach.contracts import wire
from reach.contracts.model import Schema
from reach.core.formats.subschemas import parts, with_note

_BOUNDS = {
    "string": ("minLength", "maxLength", "pattern"),
    "number": ("minimum", "maximum"),
    "integer": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
_TOLD_IN_WORDS = ("enum", "format", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "default")
_TYPE_OF_VALUE = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
# References are written out, which could otherwise grow without end.
_MAX_EXPANSIONS = 1000


def gemini_schema(root: Schema) -> Schema:
    return _Converter(root).convert(root, frozenset())


class _Converter:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._expansions = 0

    def convert(self, schema: Any, within: frozenset[int]) -> Schema:
        """`within` holds the schemas that enclose this one. One that recurs is left open."""
        applying = parts(self._root, schema, ("allOf",))
        merged = _merge(applying)
        self._expansions += len(applying) - 1
        is_cut = len(applying) > 1 and self._expansions > _MAX_EXPANSIONS
        if is_cut or within.intersection(map(id, applying)):
            merged = {key: merged[key] for key in ("type", "description") if key in merged}
            merged.setdefault("type", "object")
        within = within.union(map(id, applying))
        branches = [*merged.pop("anyOf", ()), *merged.pop("oneOf", ())]
        described = {"description": merged.pop("description")} if "description" in merged else {}
        if branches:
            options = [self.convert({"allOf": [merged, branch]}, within) for branch in branches]
        else:
            options = [self._of_type(merged, kind, within) for kind in _types(merged)]
        return _union(options, described)

    def _of_type(self, schema: Schema, kind: str, within: frozenset[int]) -> Schema:
        result: Schema = {"type": kind}
        result |= {key: schema[key] for key in _BOUNDS.get(kind, ()) if key in schema}
        if kind == "array":
            tuple_items = schema.get("prefixItems")
            items = {"anyOf": tuple_items} if tuple_items else schema.get("items")
            result["items"] = self.convert(items, within)
        if kind == "object" and (properties := schema.get("properties")):
            result["properties"] = {n: self.convert(s, within) for n, s in properties.items()}
            if required := [name for name in schema.get("required", ()) if name in properties]:
                result["required"] = required
        if kind == "string" and (words := [v for v in schema.get("enum", ()) if type(v) is str]):
            result["enum"] = words
        if kind == "string" and schema.get("format") == "date-time":
            result["format"] = "date-time"
        for keyword in _TOLD_IN_WORDS:
            if schema.get(keyword) is not None and keyword not in result and kind != "null":
                result = with_note(result, f"({keyword}: {wire.encode(schema[keyword]).decode()})")
        return result


def _merge(schemas: list[Schema]) -> Schema:
    merged: Schema = {}
    for schema in reversed(schemas):
        joined = {
            "properties": merged.get("properties", {}) | schema.get("properties", {}),
            "required": [
                *dict.fromkeys((*merged.get("required", ()), *schema.get("required", ())))
            ],
        }
        merged |= schema | {key: value for key, value in joined.items() if value}
    if "const" in merged:
        merged["enum"] = [merged["const"]]
    return {key: value for key, value in merged.items() if key not in ("$ref", "allOf")}


def _types(schema: Schema) -> list[str]:
    if stated := schema.get("type"):
        return [stated] if isinstance(stated, str) else stated
    if values := schema.get("enum"):
        kinds = ("null" if v is None else _TYPE_OF_VALUE.get(type(v), "string") for v in values)
        return list(dict.fromkeys(kinds))
    if "properties" in schema or "items" in schema:
        return ["object" if "properties" in schema else "array"]
    # Gemini has no word for "any value".
    return ["string", "number", "boolean"]


def _union(options: list[Schema], described: Schema) -> Schema:
    kept = [option for option in options if option.get("type") != "null"] or [{"type": "string"}]
    result: Schema = dict(kept[0]) if len(kept) == 1 else {"anyOf": kept}
    if kept != options:
        result["nullable"] = True
    return result | with_note(described, result.get("description", "")) if described else result
