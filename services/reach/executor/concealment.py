"""Keeps the values behind `${NAME}` out of error texts and logs."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from reach.core.masks.rules import HIDDEN
from reach.core.placeholders import PLACEHOLDER
from reach.project.documents import Trail
from reach.project.secrets import map_texts

Conceal = Callable[[str], str]

_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|pass|pwd|sig|credential|url|dsn", re.I)
_INNER_SECRET = re.compile(r"://[^/:@]*:([^/]+)@|^(?:Bearer|Basic|Token) (\S+)$", re.I)
# Anything shorter would be found in any text.
_SHORTEST = 4
# A value under a harmless name, such as `LOG_LEVEL=error`, is a secret only if it looks like one.
_looks_random = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s/]{8,}|[^\s/]{16,}").fullmatch


def concealer(variables: Iterable[tuple[str, str]]) -> Conceal:
    """Hides each value that is secret by its name or its looks."""
    secrets = {v for name, v in variables if _SECRET_NAME.search(name) or _looks_random(v)}
    secrets |= {"".join(parts) for value in secrets for parts in _INNER_SECRET.findall(value)}
    forms = {form for s in secrets for form in (s, quote(s, safe=""), unquote(s), repr(s)[1:-1])}
    longest_first = sorted((f for f in forms if len(f) >= _SHORTEST), key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
    return lambda text: pattern.sub(HIDDEN, text)


def variables_in(config: dict[str, Any], environment: Mapping[str, str]) -> list[tuple[str, str]]:
    """The values that fill a connector's placeholders, named by variable and by field."""
    found: list[tuple[str, str]] = []

    def note(text: str, trail: Trail) -> None:
        # Only a secret is ever lifted out of a command, whose parts have no names.
        field = "secret" if isinstance(trail[-1], int) and "REACH_LITERAL" in text else trail[-1]
        found.extend((f"{name} {field}", environment[name]) for name in PLACEHOLDER.findall(text))

    map_texts(config, note)
    return found
