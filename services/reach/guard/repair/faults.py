"""Says what is wrong with arguments. It never quotes a value, which may be a masked one."""

from collections.abc import Iterable, Iterator
from typing import Any

from jsonschema_rs import ValidationError

from reach.contracts import wire
from reach.contracts.names import nearest
from reach.core.injected import Place
from reach.core.spelling import fold
from reach.guard.repair.shapes import Shape, kind_of, show_place

_MOST_CHOICES = 20
_FORMATS = {
    "date": "a date as YYYY-MM-DD",
    "date-time": "a date and time such as 2026-03-05T14:30:00+08:00",
}
_KINDS = {
    "integer": "an integer, in plain digits",
    "number": "a number, in plain digits with no unit or thousands separator",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "string": "a string",
}


def _listed(choices: Iterable[Any]) -> str:
    texts = [wire.encode(choice).decode()[:80] for choice in choices]
    more = f" and {len(texts) - _MOST_CHOICES} more" if len(texts) > _MOST_CHOICES else ""
    return ", ".join(texts[:_MOST_CHOICES]) + more


def _expected(shape: Shape | None, levels: int = 3) -> str:
    if shape is None or not levels:
        return "a value"
    if shape.options:
        return f"one of {_listed(shape.options)}"
    if shape.branches:
        return " or ".join(dict.fromkeys(_expected(b, levels - 1) for b in shape.branches))
    if form := _FORMATS.get(shape.schema.get("format", "")):
        return form
    if shape.required:
        return f"an object with {_listed(shape.required)}"
    return " or ".join(_KINDS.get(kind, kind) for kind in shape.kinds) or "a value"


def _stray(name: str, shape: Shape | None) -> str:
    known = shape.properties if shape else {}
    if near := (shape and shape.spellings.get(fold(name))) or nearest(name, known):
        return f"no such argument; the nearest is {_listed(near)}"
    return f"no such argument; there are {_listed(known)}" if known else "no such argument"


def _mismatch(value: Any, shape: Shape | None) -> str:
    text = f"expected {_expected(shape)}"
    options = [option for option in shape.options if isinstance(option, str)] if shape else []
    if isinstance(value, str) and options:
        near = nearest(value, options)
        return f"{text}; the nearest is {_listed(near)}" if near else text
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        return f"{text}, but got text that is not whole JSON of that kind"
    kind = kind_of(value)
    return text if shape and kind in shape.kinds else f"{text} (got: {kind})"


def _closest_branch(error: ValidationError) -> list[ValidationError]:
    """The faults in the only branch of a choice that is for this type of value."""
    fitting = [
        faults
        for faults in error.kind.context  # type: ignore[attr-defined]
        if not any(f.kind.name == "type" and f.instance_path == error.instance_path for f in faults)
    ]
    # An object's `const` property says which branch is meant.
    meant = [faults for faults in fitting if all(f.kind.name != "const" for f in faults)]
    return next((found[0] for found in (fitting, meant) if len(found) == 1), [])


def faults(errors: Iterable[ValidationError], root: Shape) -> Iterator[tuple[Place, str]]:
    for error in errors:
        place, keyword = tuple(error.instance_path), error.kind.name
        shape, details = root.at(place), error.kind.as_dict()
        if keyword == "required":
            name = str(details["property"])
            yield (*place, name), f"missing; expected {_expected(shape and shape.child(name))}"
        elif "unexpected" in details and isinstance(error.instance, dict):
            yield from (((*place, name), _stray(name, shape)) for name in details["unexpected"])
        elif "context" in details and (inner := _closest_branch(error)):
            yield from faults(inner, root)
        elif shape and _says_it_all(keyword, shape):
            yield place, _mismatch(error.instance, shape)
        else:
            yield place, error.message[:300]


def _says_it_all(keyword: str, shape: Shape) -> bool:
    """Whether `_expected` covers what this keyword asks."""
    if keyword == "format":
        return shape.schema.get("format") in _FORMATS
    if keyword in ("enum", "const"):
        return bool(shape.options)
    return keyword in ("type", "anyOf", "oneOf") and bool(shape.kinds or shape.branches)


def show_fault(place: Place, text: str) -> str:
    return f"{show_place(place) or 'the arguments'}: {text}"
