"""What a caller might use while a tool can't serve it."""

from collections.abc import Callable

from reach.contracts.resilience import Health
from reach.contracts.tools import Tool
from reach.core.catalog import Catalog
from reach.core.policy import may_call

_MOST = 3


def alternatives(
    catalog: Catalog, agent_name: str, tool: Tool, health: Callable[[str], Health]
) -> list[str]:
    """Tools with the same effect that work now and that the agent may call, best first."""
    from reach.core.search import similar_tools  # an executor needs its index only now

    agent = catalog.project.agents.get(agent_name)
    if agent is None:
        return []
    about = " ".join([tool.name, *tool.keywords, tool.description[:200]])
    names = [*tool.fallback, *similar_tools(catalog, agent, about, 3 * _MOST)]
    return [
        name
        for name in dict.fromkeys(names)
        if name != tool.name
        and (other := catalog.tools.get(name))
        and other.effect == tool.effect
        and may_call(catalog, agent, other)
        and health(name).is_callable
    ][:_MOST]


def with_advice(message: str, others: list[str]) -> str:
    return f"{message} You could use {' or '.join(others)} instead." if others else message
