"""A connector class that the user wrote."""

from typing import Any, Literal

from pydantic import Field

from reach.contracts.model import Model


class CustomConnector(Model):
    type: Literal["custom"]
    path: str = Field(alias="class", pattern=r"^\w+([.:]\w+)+$")
    # The keyword arguments that the class is made with.
    options: dict[str, Any] = {}
