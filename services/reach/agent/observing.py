"""What the model is told of a result: now, and later when room runs short."""

from reach.agent.history import Observation
from reach.client.content import text_of
from reach.client.providers import ToolCall
from reach.contracts import wire
from reach.contracts.codes import Code
from reach.contracts.messages import Result
from reach.contracts.names import digest

_SHORT_CHARS = 160


def observe(call: ToolCall, result: Result, *, is_read: bool, content: object) -> Observation:
    """`content` is equal for equal data: a repeated read is recognized by it."""
    text = text_of(result)
    same = [call.tool, arguments_of(call), content]
    mark = digest(wire.encode_sorted(same)) if is_read and result.ok else None
    return Observation(call.id, text, _short(result, text, is_read), mark)


def arguments_of(call: ToolCall) -> object:
    """Parsed where they can be, so that spacing and order don't tell two calls apart."""
    try:
        return wire.parse(call.args or "{}") if isinstance(call.args, str) else call.args or {}
    except (ValueError, RecursionError):
        return call.args


def _short(result: Result, text: str, is_read: bool) -> str:
    if result.code is Code.SUMMARIZED:
        summary, result_id = result.data.get("summary"), result.data["result_id"]
        return f"{summary} Read it with find_result, result_id '{result_id}'."
    size = (
        f"{len(result.data)} items" if isinstance(result.data, list) else f"{len(text)} characters"
    )
    advice = "Call again if you need the rest." if is_read else "Don't repeat the call to see it."
    return f"Shortened from {size}: {text[:_SHORT_CHARS]}… {advice}"
