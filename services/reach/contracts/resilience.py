"""How hard a call is tried, and what is known of a tool's health."""

from typing import Literal

from msgspec import Struct
from pydantic import Field

from reach.contracts.limits import MAX_DEADLINE_MS
from reach.contracts.model import Model

State = Literal["available", "degraded", "unavailable", "maintenance"]


class ResilienceRules(Model):
    timeout_ms: int = Field(15_000, gt=0, le=MAX_DEADLINE_MS)
    concurrency: int = Field(50, gt=0)
    retries: int = Field(2, ge=0, le=10)
    idempotent: bool = False


class Health(Struct):
    state: State = "available"
    score: float = 1.0
    reason: str = "No fault has been seen."
