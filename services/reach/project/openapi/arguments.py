"""An operation's parameters and body as one flat set of arguments."""

from dataclasses import dataclass, field
from typing import Any, get_args

from reach.contracts.http import MULTIPART, Style, body_kind, is_settable_header
from reach.contracts.model import Schema
from reach.contracts.shaping import JSON
from reach.project.openapi.keywords import FILE_HINT, annotations, is_file
from reach.project.openapi.references import Unimportable
from reach.project.openapi.schemas import Converter
from reach.project.openapi.swagger import Object

_SCALARS = ("string", "number", "integer", "boolean")
# OpenAPI says to ignore parameters of these names.
_OWN_HEADERS = ("accept", "content-type", "authorization")
# A body with one of these says more than a list of fields can.
_NOT_FLAT = frozenset({"oneOf", "anyOf", "not", "if", "patternProperties", "dependentRequired"})
_STRUCTURE = frozenset({"type", "properties", "items", "allOf", "anyOf", "oneOf"})
_BINARY = "application/octet-stream"


@dataclass
class Arguments:
    converter: Converter
    properties: dict[str, Schema] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    # What the body says of fields that it does not list.
    others: Schema | bool = False
    # Fields of the tool: `params`, `body`, `content_type`.
    binding: dict[str, Any] = field(default_factory=dict)

    @property
    def schema(self) -> Schema:
        schema: Schema = {"type": "object", "properties": self.properties}
        if self.required:
            schema["required"] = self.required
        return schema if self.others is False else schema | {"additionalProperties": self.others}

    def add_parameter(self, parameter: Object, usual_place: str) -> None:
        name, place = str(parameter["name"]), parameter["in"]
        if place not in ("path", "query", "header", "cookie"):
            raise Unimportable(f"the parameter '{name}' is in '{place}', which is not supported")
        if place == "header" and (name.lower() in _OWN_HEADERS or not is_settable_header(name)):
            return
        source, param = parameter.get("schema", {}), {"in": place}
        if content := parameter.get("content"):
            media_type, media = next(iter(content.items()))
            source = (media or {}).get("schema", {})
            param |= {"style": "json"} if body_kind(media_type) == "json" else {}
        elif place == "path" or self.converter.resolved(source).get("type") not in _SCALARS:
            param |= _style(parameter, None if place in ("path", "header") else "form")
        schema = self.converter.convert(source)
        schema |= {k: v for k, v in annotations(parameter).items() if k not in schema}
        if isinstance(description := parameter.get("description"), str):
            schema["description"] = description.strip()
        is_required = place == "path" or parameter.get("required") is True
        self._add(name, schema, is_required, param, ("path", usual_place))

    def add_body(self, body: Object, usual_place: str) -> None:
        media_type, media = self._chosen_content(body["content"])
        source, kind = media.get("schema", {}), body_kind(media_type)
        self.binding["content_type"] = media_type
        merged = self._merged(source, set()) if kind != "raw" else None
        is_open = merged and merged.get("additionalProperties") not in (None, False)
        if not merged or not merged["properties"] or (is_open and usual_place != "body"):
            schema = {"type": "string", "description": FILE_HINT} if kind == "raw" else {}
            schema = schema or self.converter.convert(source)
            schema, is_required = annotations(body) | schema, body.get("required") is True
            self.binding["body"] = self._add("body", schema, is_required, {"in": "body"}, ("body",))
            return
        flat = self.converter.convert(merged)
        self.others = flat.get("additionalProperties", False)
        for name, schema in flat["properties"].items():
            encoding = {} if kind == "json" else (media.get("encoding") or {}).get(name) or {}
            param = {"in": "body"} | _style(encoding, None)
            if kind == "multipart":
                param |= self._part(merged["properties"][name], encoding)
            if param.get("file"):
                schema["description"] = f"{schema.get('description', '')} {FILE_HINT}".strip()
            self._add(name, schema, name in flat.get("required", ()), param, (usual_place,))

    def _add(
        self, name: str, schema: Schema, is_required: bool, param: Object, usual: tuple[str, ...]
    ) -> str:
        argument = name
        while argument in self.properties:
            argument = f"{param['in']}_{argument}"
            param["name"] = name
        self.properties[argument] = schema
        if is_required:
            self.required.append(argument)
        if len(param) > 1 or param["in"] not in usual:
            self.binding.setdefault("params", {})[argument] = param
        return argument

    def _chosen_content(self, content: Object) -> tuple[str, Object]:
        offers = []
        for stated, media in content.items():
            schema = self.converter.resolved((media or {}).get("schema"))
            is_text = schema.get("type") in ("string", "file") or not schema.keys() & _STRUCTURE
            media_type = MULTIPART if body_kind(stated) == "multipart" else stated
            if "*" in stated:
                is_raw = is_file(schema) or (
                    is_text and not stated.startswith(("*/*", "application"))
                )
                media_type = _BINARY if is_raw else JSON
            elif body_kind(stated) == "json" and is_file(schema) and len(content) > 1:
                continue
            if body_kind(media_type) != "raw" or (is_text and not stated.startswith("multipart/")):
                offers.append((media_type, media or {}))
        if not offers:
            raise Unimportable(f"its body is {' or '.join(content)}, which is not supported")
        return min(offers, key=lambda offer: _rank(offer[0]))

    def _merged(self, source: Any, seen: set[int]) -> Schema | None:
        """The object that the schema and its `allOf` describe together, if it is a plain one."""
        schema = self.converter.resolved(source)
        if schema.keys() & _NOT_FLAT or schema.get("type") not in (
            None,
            "object",
            ["object", "null"],
        ):
            return None
        merged: Schema = {"properties": {}, "required": []}
        if id(source) in seen:
            return merged
        seen.add(id(source))
        for part in [*(self._merged(part, seen) for part in schema.get("allOf", ())), schema]:
            if part is None:
                return None
            for name, item in (part.get("properties") or {}).items():
                earlier = merged["properties"].get(name)
                merged["properties"][name] = item if earlier is None else {"allOf": [earlier, item]}
            if isinstance(part.get("required"), list):
                merged["required"] += part["required"]
            if "additionalProperties" in part:
                merged["additionalProperties"] = part["additionalProperties"]
        return merged

    def _part(self, source: Any, encoding: Object) -> Object:
        schema = self.converter.resolved(source)
        is_upload = is_file(schema) or is_file(self.converter.resolved(schema.get("items")))
        media_type = encoding.get("contentType") or schema.get("contentMediaType") or "*"
        is_exact = not {"*", ","} & set(media_type)
        return ({"file": True} if is_upload else {}) | (
            {"content_type": media_type} if is_exact else {}
        )


def _style(stated: Object, default: str | None) -> Object:
    style = stated.get("style", default)
    if style not in (None, *get_args(Style)):
        raise Unimportable(f"the parameter style '{style}' is not supported")
    found = {"style": style, "explode": stated.get("explode")}
    return {key: value for key, value in found.items() if value is not None}


def _rank(media_type: str) -> tuple[int, bool, bool]:
    kind = ("json", "form", "multipart", "raw").index(body_kind(media_type))
    # A JSON Patch is a list of steps, whatever schema a document gives all its patch types.
    return kind, media_type != JSON, "json-patch" in media_type
