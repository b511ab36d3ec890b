"""Who exists, and the rules that decide who may call a tool."""

from typing import Literal

from reach.contracts.model import Model, Words

IdentityField = Literal["agent", "user_id", "tenant_id", "session_id"]
Right = Literal["approve", "audit", "admin"]


class Agent(Model):
    # The key's hash. The loader never lets the key itself get this far.
    key: str | None = None
    tools: Words = []
    roles: Words = []
    domains: Words = []
    actions: Words = []
    tenant: str | None = None
    acts_for: Literal["any"] | None = None


class Operator(Model):
    key: str | None = None
    can: list[Right] = []
    tenant: str | None = None


class AccessRules(Model):
    """The part of a tool that the guard reads."""

    enabled: bool | None = None
    state: Literal["available", "maintenance"] = "available"
    roles: Words = []
    domains: Words = []
    actions: Words = []
    inject: dict[str, IdentityField] = {}
    approval: bool | None = None
