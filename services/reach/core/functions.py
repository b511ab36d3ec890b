"""Python functions as tools."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints, overload

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__reach_tool__"


@overload
def register(function: F, /) -> F: ...
@overload
def register(**rules: Any) -> Callable[[F], F]: ...
def register(function: Any = None, /, **rules: Any) -> Any:
    """Makes a function in `tools/` a tool. Takes `name` and any field of a tool entry."""

    def mark(target: F) -> F:
        setattr(target, _MARK, rules)
        return target

    return mark(function) if function else mark


def is_registered(candidate: object) -> bool:
    return inspect.isfunction(candidate) and hasattr(candidate, _MARK)


def describe(function: Callable[..., Any]) -> dict[str, Any]:
    """The tool entry that a function's signature, docstring and decorator give."""
    from pydantic import create_model

    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints.get(name, Any), ... if given.default is given.empty else given.default)
        for name, given in inspect.signature(function).parameters.items()
    }
    return {
        "name": function.__name__,
        "description": inspect.getdoc(function) or "",
        "input_schema": create_model(function.__name__, **fields).model_json_schema(),
        "handler": f"{function.__module__}.{function.__name__}",
        **getattr(function, _MARK, {}),
    }
