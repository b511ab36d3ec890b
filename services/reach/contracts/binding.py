"""Connectors, and how a tool is bound to one."""

from typing import Annotated, Literal

from pydantic import Field

from reach.contracts.model import Model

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


ConnectorConfig = HttpConnector


class Binding(Model):
    """The part of a tool that says what runs."""

    connector: str | None = None
    request: str | None = Field(None, pattern=r"^[A-Za-z]+ +\S+$")
    handler: str | None = None
    pool: str = Field("default", pattern=r"^[A-Za-z0-9_-]{1,64}$")
