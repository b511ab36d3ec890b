"""What the author of a Python tool uses: the decorator and the context."""

import threading
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__reach_tool__"


@overload
def register(function: F, /) -> F: ...
@overload
def register(name: str = ..., **rules: Any) -> Callable[[F], F]: ...
def register(name: Any = None, **rules: Any) -> Any:
    """Makes a function in `tools/` a tool. Takes `parameters` and any field of a tool entry."""

    def mark(function: F) -> F:
        setattr(function, _MARK, rules | {"name": name} if isinstance(name, str) else rules)
        return function

    return mark(name) if callable(name) else mark


def stated_by(candidate: object) -> dict[str, Any] | None:
    """What `register` was given, or None for anything that is not registered."""
    return getattr(candidate, "__dict__", {}).get(_MARK) if callable(candidate) else None


class _Done:
    def __await__(self) -> Generator[None, None, None]:
        yield from ()


@dataclass(frozen=True, kw_only=True)
class Context:
    """Given to a parameter of this type, which the model never sees."""

    agent: str = ""
    user_id: str | None = None
    tenant_id: str | None = None
    session_id: str | None = None
    call_id: str = ""
    trace_id: str = ""
    # Set once nobody waits for the result: the call was cancelled, or its deadline passed.
    cancelled: threading.Event = field(default_factory=threading.Event)
    on_progress: Callable[[float, float | None, str | None], object] = lambda *_: None

    def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> _Done:
        """Tells the caller how far the call is. Awaiting it is optional."""
        self.on_progress(progress, total, message)
        return _Done()
