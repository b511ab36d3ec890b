"""On whose behalf a call is made."""

from reach.contracts.access import Agent
from reach.contracts.codes import Code, ReachError
from reach.contracts.jobs import Envelope
from reach.contracts.messages import Call, Caller


def _settle(agent: Agent, field: str, known: str | None, named: str | None) -> str | None:
    if not named or named == known:
        return known
    if known is None and agent.acts_for:
        return named
    raise ReachError(Code.FORBIDDEN, f"This agent may not choose '{field}'. Leave it out.")


def identify(agent: Agent, envelope: Envelope, call: Call) -> Caller:
    tenant = agent.tenant or envelope.proven_tenant
    return Caller(
        envelope.agent,
        _settle(agent, "tenant_id", tenant, call.tenant_id),
        _settle(agent, "user_id", envelope.proven_user, call.user_id),
        call.session_id,
    )
