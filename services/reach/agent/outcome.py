"""What a run of the loop reports: as it goes, and at its end."""

from typing import Any, Literal

from msgspec import Struct

from reach.contracts.messages import Result

Stop = Literal["answered", "step_limit", "context_full", "waiting", "model_failed"]


class Happening(Struct, omit_defaults=True):
    kind: Literal["plan", "thought", "call", "waiting", "result"]
    step: int
    text: str = ""
    tool: str | None = None
    args: Any = None
    result: Result | None = None


class Outcome(Struct):
    """Short of an answer, `answer` is the best that the model has, and `results` all it got."""

    trace_id: str
    stopped: Stop = "answered"
    answer: str = ""
    plan: str | None = None
    steps: int = 0
    results: list[Result] = []
    input_tokens: int = 0
    output_tokens: int = 0
    error: str | None = None
