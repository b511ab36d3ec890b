"""What of a result reaches the model."""

from typing import Literal

from msgspec import Struct
from pydantic import Field

from reach.contracts.jobs import Job
from reach.contracts.model import Model

JSON = "application/json"
TEXT = "text/plain"
# An MCP result with more than plain text: JSON `{"content": [blocks], "structuredContent"?}`.
MCP_CONTENT = "application/vnd.mcp.content+json"

MaskStyle = Literal["last4", "last6", "email", "redact"]


class ShapingRules(Model):
    mask: dict[str, MaskStyle] = {}
    max_tokens: int = Field(2000, ge=0)


class Payload(Struct):
    """What a tool returned. JSON and all `text/*` bodies are UTF-8."""

    body: bytes
    media_type: str = JSON


class ShapeRequest(Struct):
    """Asks the summarizer to fit a stored result into `budget` tokens."""

    job: Job
    result_id: str
    budget: int
