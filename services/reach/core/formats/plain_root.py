"""The JSON Schema that OpenAI and Anthropic take: the root is one plain object."""

from typing import Any

from reach.contracts.model import Schema
from reach.core.formats.subschemas import parts, rewrite, with_note

_KEPT_AT_ROOT = ("description", "additionalProperties", "patternProperties", "$defs", "definitions")


def plain_root(schema: Schema) -> Schema:
    """Admits all that the schema admits. The guard still checks calls against the real one."""
    choices: dict[str, list[Any]] = {}
    for part in parts(schema, schema):
        for name, inner in part.get("properties", {}).items():
            if inner not in choices.setdefault(name, []):
                choices[name].append(inner)
    always = parts(schema, schema, ("allOf",))
    root = {keyword: schema[keyword] for keyword in _KEPT_AT_ROOT if keyword in schema}
    root["type"] = "object"
    root["properties"] = {
        name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in choices.items()
    }
    if required := [name for part in always for name in part.get("required", ())]:
        root["required"] = list(dict.fromkeys(required))
    if groups := [
        " + ".join(branch["required"])
        for part in always
        for branch in (*part.get("oneOf", ()), *part.get("anyOf", ()))
        if isinstance(branch, dict) and branch.get("required")
    ]:
        root = with_note(root, f"Give {', or '.join(groups)}.")
    result: Schema = rewrite(root, _tidy)
    return result


def _tidy(schema: Schema) -> Schema:
    kinds = schema.get("type")
    if kinds == "array" or (isinstance(kinds, list) and "array" in kinds):
        if isinstance(schema.get("items"), list):  # a tuple, as drafts before 2020-12 wrote it
            schema["prefixItems"] = schema.pop("items")
        schema.setdefault("items", {})  # OpenAI refuses an array without
    if "properties" in schema:
        schema["properties"] = {
            name: {} if inner is True else inner
            for name, inner in schema["properties"].items()
            if inner is not False
        }
    return {keyword: value for keyword, value in schema.items() if not keyword.startswith("x-")}
