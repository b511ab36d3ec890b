"""One tool's entry in a list, in each format."""

from collections.abc import Callable
from typing import Any, NamedTuple

from reach.contracts.model import Schema
from reach.contracts.tools import Tool
from reach.core.formats.gemini import gemini_schema
from reach.core.formats.plain_root import plain_root
from reach.core.formats.renaming import renamed, suits_anthropic, suits_gemini
from reach.core.formats.subschemas import rewrite
from reach.core.schemas import visible_schema

Definition = dict[str, Any]


def _description(tool: Tool) -> str:
    return tool.description or tool.title or tool.name


def _for_mcp(schema: Schema) -> Schema:
    # It would oblige clients to mirror the argument in a header that only the upstream reads.
    schema.pop("x-mcp-header", None)
    if "properties" in schema:  # clients refuse a whole list over one property that is `true`
        schema["properties"] = {
            name: ({} if inner else {"not": {}}) if isinstance(inner, bool) else inner
            for name, inner in schema["properties"].items()
        }
    return schema


def mcp_definition(tool: Tool) -> Definition:
    """It has no `outputSchema`: any result may be masked, trimmed or summarized."""
    examples = [example.model_dump() for example in tool.examples]
    # A schema with nothing to hide and nothing to close is passed on word for word.
    is_final = "additionalProperties" in tool.input_schema and not tool.inject
    schema = tool.input_schema if is_final else visible_schema(tool)
    return {
        "name": tool.name,
        **({"title": tool.title} if tool.title else {}),
        "description": _description(tool),
        "inputSchema": rewrite(schema, _for_mcp) | {"type": "object"},
        "annotations": {
            "readOnlyHint": tool.effect == "read",
            "destructiveHint": tool.effect == "destructive",
            "idempotentHint": tool.effect == "read" or tool.idempotent,
        },
        "_meta": {"reach/version": tool.version}
        | ({"reach/examples": examples} if examples else {}),
    }


def _responses_definition(tool: Tool) -> Definition:
    return {"type": "function", **_openai_definition(tool)["function"]}


def _openai_definition(tool: Tool) -> Definition:
    function = {
        "name": tool.name,
        "description": _description(tool),
        "parameters": plain_root(visible_schema(tool)),
        # Strict mode would make the model fill in every optional argument.
        "strict": False,
    }
    return {"type": "function", "function": function}


def _anthropic_definition(tool: Tool) -> Definition:
    schema = renamed(tool, plain_root(visible_schema(tool)), suits_anthropic)
    return {"name": tool.name, "description": _description(tool), "input_schema": schema}


def _gemini_definition(tool: Tool) -> Definition:
    schema = renamed(tool, gemini_schema(plain_root(visible_schema(tool))), suits_gemini)
    declaration: Definition = {"name": tool.name, "description": _description(tool)}
    # Gemini refuses parameters that are an object without properties.
    return declaration | {"parameters": schema} if "properties" in schema else declaration


class Format(NamedTuple):
    define: Callable[[Tool], Definition]
    # How many tools the provider takes in one request.
    most_tools: int | None = None


FORMATS = {
    "mcp": Format(mcp_definition),
    "openai": Format(_openai_definition, 128),
    "openai-responses": Format(_responses_definition, 128),
    "anthropic": Format(_anthropic_definition),
    "gemini": Format(_gemini_definition, 512),
}
