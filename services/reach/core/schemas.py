"""A tool's input schema as the model sees it, and its compiled validator."""

import jsonschema_rs

from reach.contracts.model import Schema, derived
from reach.contracts.tools import Tool


@derived
def visible_schema(tool: Tool) -> Schema:
    """Without the injected arguments, and closed unless the schema says otherwise."""
    schema = {"type": "object"} | tool.input_schema
    shown: Schema = dict(schema)
    if "properties" in schema:
        properties = tool.input_schema["properties"]
        shown["properties"] = {k: v for k, v in properties.items() if k not in tool.inject}
        shown.setdefault("additionalProperties", False)
    if "required" in schema:
        shown["required"] = [name for name in schema["required"] if name not in tool.inject]
    return shown


def compile_schema(schema: Schema) -> jsonschema_rs.Validator:
    """Offline, because a `$ref` must never make Reach fetch a URL or read a file."""
    return jsonschema_rs.validator_for(schema, offline=True, validate_formats=True)


@derived
def input_validator(tool: Tool) -> jsonschema_rs.Validator:
    return compile_schema(visible_schema(tool))
