"""Connectors, and how a tool is bound to one."""

from typing import Annotated, Literal

from pydantic import Field

from reach.contracts.custom_binding import CustomConnector
from reach.contracts.mcp_binding import McpBinding, McpConnector
from reach.contracts.model import Model
from reach.contracts.names import POOL_PATTERN
from reach.contracts.sql_binding import SqlBinding, SqlConnector

# Text in a connector may hold `${NAME}`, which only its executor expands.


class BearerAuth(Model):
    type: Literal["bearer"]
    token: str


class BasicAuth(Model):
    type: Literal["basic"]
    username: str
    password: str


class KeyAuth(Model):
    type: Literal["header", "query"]
    name: str
    value: str


Auth = Annotated[BearerAuth | BasicAuth | KeyAuth, Field(discriminator="type")]


class HttpConnector(Model):
    type: Literal["http"]
    url: str
    auth: Auth | None = None
    headers: dict[str, str] = {}


ConnectorConfig = Annotated[
    HttpConnector | McpConnector | SqlConnector | CustomConnector, Field(discriminator="type")
]


class Binding(McpBinding, SqlBinding):
    """The part of a tool that says what runs."""

    connector: str | None = None
    request: str | None = Field(None, pattern=r"^[A-Za-z]+ +\S+$")
    handler: str | None = None
    # Its deadline is a day, unless it states a shorter one.
    long_running: bool = False
    pool: str = Field("default", pattern=POOL_PATTERN)
