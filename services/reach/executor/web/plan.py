"""All about a tool's request that does not depend on the arguments, worked out once."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote

from reach.contracts.access import HEADER_TARGET
from reach.contracts.http import PATH_ARGUMENT, WITHOUT_BODY, Param, Place, Style, body_kind
from reach.contracts.model import derived
from reach.contracts.shaping import JSON
from reach.contracts.tools import Tool

_ORIGIN = re.compile(r"(?:https?://[^/?]*)?", re.I)


@dataclass(frozen=True, slots=True)
class Slot:
    """A `Param` with its defaults filled in."""

    place: Place
    name: str
    # None leaves it to the value: an object is written as JSON, and the rest as `form`.
    style: Style | None = None
    explode: bool = True
    content_type: str | None = None
    file: bool = False


@dataclass(frozen=True, slots=True)
class Hole:
    """A `{name}` in the request. `{+name}` may span several segments."""

    argument: str
    spans: bool


Template = tuple[str | Hole, ...]


@dataclass(frozen=True, slots=True)
class Plan:
    method: str
    # Empty where the request is a path on the connector.
    origin: str
    path: Template
    query: Template
    slots: dict[str, Slot]
    # Where an argument with no slot goes.
    rest: Place
    # Names on the wire that the request or a slot has, which no other argument may take.
    reserved: frozenset[str]
    # Those, and the injected arguments: no key of a free-form object may take one.
    taken: frozenset[str]
    headers: dict[str, str]
    # The header that each of these injected arguments is sent as.
    injected: dict[str, str]
    content_type: str
    kind: str
    whole_body: str | None
    sends_empty_body: bool


@derived
def plan_of(tool: Tool) -> Plan:
    method, target = str(tool.request).split()
    method = method.upper()
    origin = _ORIGIN.match(target)
    assert origin
    path, _, query = target[origin.end() :].partition("#")[0].partition("?")
    if path and not path.startswith("/"):
        path = "/" + path
    slots = {argument: _slot(argument, param) for argument, param in tool.params.items()}
    for _, argument in PATH_ARGUMENT.findall(target):
        if argument not in slots or slots[argument].place != "path":
            slots[argument] = Slot("path", argument, "simple", False)
    has_fields = method not in WITHOUT_BODY and tool.body is None
    rest: Place = "body" if has_fields else "query"
    content_type = tool.content_type or JSON
    fixed_names = (name for name, _ in parse_qsl(query, keep_blank_values=True))
    named = (slot.name for slot in slots.values() if slot.place in ("query", "body"))
    reserved = frozenset([*fixed_names, *named])
    for argument in tool.input_schema.get("properties", {}).keys() - reserved:
        slots.setdefault(argument, Slot(rest, argument))
    injected = {
        argument: argument.removeprefix(HEADER_TARGET)
        if argument.startswith(HEADER_TARGET)
        else slots[argument].name
        for argument in tool.inject
        if argument.startswith(HEADER_TARGET)
        or (argument in slots and slots[argument].place == "header")
    }
    return Plan(
        method=method,
        origin=origin[0],
        path=_template(path),
        query=_template(query),
        slots=slots,
        rest=rest,
        reserved=reserved,
        taken=reserved.union(tool.inject),
        headers={"Accept": tool.accept} if tool.accept else {},
        injected=injected,
        content_type=content_type,
        kind=body_kind(content_type),
        whole_body=tool.body or None,
        sends_empty_body=has_fields,
    )


def _slot(argument: str, param: Param) -> Slot:
    style = param.style or ("simple" if param.place in ("path", "header") else None)
    if style is None and param.explode is not None:
        style = "form"
    explode = style in ("form", None) if param.explode is None else param.explode
    return Slot(param.place, param.name or argument, style, explode, param.content_type, param.file)


def _template(text: str) -> Template:
    parts = PATH_ARGUMENT.split(text)
    template: list[str | Hole] = [url_text(parts[0])]
    for plus, argument, literal in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        template += [Hole(argument, bool(plus)), url_text(literal)]
    return tuple(filter(None, template))


def url_text(text: str) -> str:
    """Part of a URL as someone typed it, with what must be escaped escaped."""
    return quote(text, safe="/%:@!$&'()*+,;=?")
