"""Which agent may call which tool. Nothing is allowed until it is granted."""

import re
from fnmatch import fnmatchcase, translate

from reach.contracts.access import Agent
from reach.contracts.codes import Code, ReachError
from reach.contracts.model import derived
from reach.contracts.tools import Tool
from reach.core.catalog import Catalog


@derived
def _grants(agent: Agent) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, agent.tools)) or "(?!)")


def is_granted(agent: Agent, tool_name: str) -> bool:
    return _grants(agent).match(tool_name) is not None


def missing_right(agent: Agent, tool: Tool) -> str | None:
    """What the agent lacks for a tool that it is granted, in words."""
    if tool.roles and not any(role in agent.roles for role in tool.roles):
        return f"one of the roles {', '.join(tool.roles)}"
    for kind, needed, held in (
        ("data domain", tool.domains, agent.domains),
        ("action", tool.actions, agent.actions),
    ):
        for need in needed:
            if not any(fnmatchcase(need, pattern) for pattern in held):
                return f"the {kind} {need}"
    return None


def may_call(agent: Agent, tool: Tool) -> bool:
    return is_granted(agent, tool.name) and tool.is_enabled and not missing_right(agent, tool)


def callable_tools(catalog: Catalog, agent: Agent) -> list[Tool]:
    return [tool for tool in catalog.tools.values() if may_call(agent, tool)]


def granted_tool(catalog: Catalog, agent: Agent, name: str) -> Tool:
    """The tool. One that is not granted looks the same as one that does not exist."""
    tool = catalog.tools.get(name)
    if tool is not None and is_granted(agent, name):
        return tool
    from reach.core.search import similar_tools  # loaded by the first unknown name

    near = similar_tools(catalog, agent, name)
    advice = f"Did you mean {' or '.join(near)}?" if near else "Search yours with find_tools."
    raise ReachError(
        Code.UNKNOWN_TOOL, f"You have no tool named '{name[:128]}'. {advice}", suggestions=near
    )
