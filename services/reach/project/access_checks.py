"""What can be wrong with the rules of access, and where each of them was set."""

from collections.abc import Iterator

from reach.contracts.access import HEADER_TARGET, AccessSettings
from reach.contracts.names import did_you_mean
from reach.contracts.tools import Tool
from reach.core.conditions import condition_faults
from reach.project.draft import Draft


def access_faults(tool: Tool) -> Iterator[tuple[str, str]]:
    """The field at fault, and the rest of a sentence that starts with the tool's name."""
    for field, cause in condition_faults(tool):
        yield field, f"has a faulty `{field}`: {cause}"
    if not tool.request and any(target.startswith(HEADER_TARGET) for target in tool.inject):
        yield "inject", "injects into a header, which only a tool with a `request` has."


def check_issuers(draft: Draft) -> None:
    agents = draft.settings.agents
    for name, issuer in draft.settings.issuers.items():
        if issuer.agent and issuer.agent not in agents:
            cause = f"There is no agent '{issuer.agent}'.{did_you_mean(issuer.agent, agents)}"
            draft.problems.append(draft.main.problem(["issuers", name, "agent"], cause))


def access_origins(draft: Draft) -> dict[str, str]:
    settings = draft.settings
    stated = settings.model_fields_set & AccessSettings.model_fields.keys()
    trails = [[field] for field in sorted(stated)] + [
        ["agents", name, field]
        for name, agent in settings.agents.items()
        for field in sorted(agent.model_fields_set)
    ]
    return {".".join(trail): draft.main.place(trail) for trail in trails}
