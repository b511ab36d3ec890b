"""Templates and expressions in flows: Jinja, sandboxed. Data that fills one in stays data."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

_ONE_EXPRESSION = re.compile(r"\{\{((?:(?!\}\}).)*)\}\}", re.DOTALL)


class TemplateFault(Exception):
    pass


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # `order.items` means the field, not the method of a dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


_JINJA = _Environment(
    undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
)


def as_template(expression: str) -> str:
    """`when` and `for_each` may be written with or without the braces."""
    expression = expression.strip()
    return expression if _ONE_EXPRESSION.fullmatch(expression) else f"{{{{ {expression} }}}}"


@lru_cache(maxsize=4096)
def _compiled(text: str) -> Callable[..., Any]:
    if whole := _ONE_EXPRESSION.fullmatch(text):
        return _JINJA.compile_expression(whole[1], undefined_to_none=False)
    return _JINJA.from_string(text).render


def _plain(value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Iterator):
        return [_plain(item) for item in value]
    if callable(value):
        raise ValueError("it names a method, and there is no such field")
    return value


def render(value: Any, names: Mapping[str, Any]) -> Any:
    """Fills in every text in the value. A text that is one `{{ expression }}` keeps its type."""
    if isinstance(value, dict):
        return {key: render(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, names) for item in value]
    if not isinstance(value, str) or "{" not in value:
        return value
    try:
        return _plain(_compiled(value)(**names))
    except Exception as error:
        raise TemplateFault(f"can't fill in '{value[:80]}': {error}") from error


def references(value: Any) -> tuple[set[str], set[str]]:
    """The variables that the value's templates use, and the names that follow `steps.`."""
    variables: set[str] = set()
    steps: set[str] = set()
    for text in _texts(value):
        try:
            _compiled(text)
            tree = _JINJA.parse(text)
        except TemplateSyntaxError as error:
            raise TemplateFault(f"'{text[:80]}' is not a valid template: {error}") from None
        variables |= meta.find_undeclared_variables(tree)
        named = [node.attr for node in tree.find_all(nodes.Getattr) if _is_steps(node.node)]
        if len(named) != sum(map(_is_steps, tree.find_all(nodes.Name))):
            raise TemplateFault(f"'{text[:80]}' must name a step as steps.NAME")
        steps.update(named)
    return variables, steps


def _is_steps(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Name) and node.name == "steps"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
