"""Runs each of the guard's checks on an imagined call, without stopping at the first refusal."""

from typing import Any, get_args

from pydantic_core import to_jsonable_python

from reach.contracts.codes import ReachError
from reach.contracts.explanations import Explanation, Finding, Question, Verdict
from reach.contracts.jobs import Envelope
from reach.contracts.messages import Call
from reach.core.catalog import Catalog
from reach.core.policy import Denial, grant_for, missing_rights
from reach.core.reach_map import may_have, named_agent, named_tool, origin_of
from reach.guard.arguments import check_arguments
from reach.guard.decision import missing_approver, must_wait, obstacles, unmet_condition
from reach.guard.identity import identify
from reach.guard.intake import blank_job

_STANDING = ("roles", "domains", "actions", "enabled", "project.require_tenant", "inject", "state")
_LIMITS = (
    *("rate_limit", "tenant_rate_limit", "user_rate_limit", "agent.rate_limit"),
    *("project.tenant_rate_limit", "project.user_rate_limit", "agent.budget"),
    *("agent.max_repeats", "concurrency"),
)


def explain(catalog: Catalog, question: Question) -> Explanation:
    return _Inquiry(catalog, question).run()


class _Inquiry:
    def __init__(self, catalog: Catalog, question: Question) -> None:
        self._catalog = catalog
        self._question = question
        self._agent = named_agent(catalog, question.agent)
        self._tool = named_tool(catalog, question.tool)
        self._envelope = Envelope(question.agent, tool=question.tool)
        self._job = blank_job(self._envelope, "")
        self._findings: list[Finding] = []

    def run(self) -> Explanation:
        agent, tool, job = self._agent, self._tool, self._job
        self._identify()
        grant = grant_for(agent, tool)
        detail = f"Granted as {grant}." if grant else "None of its grants covers this tool."
        self._note("agent.tools", "allow" if grant else "deny", detail)
        denials = [*missing_rights(agent, tool), *obstacles(self._catalog, tool, job)]
        for rule in _STANDING:
            self._judge(rule, denials)
        has_args = self._check_arguments()
        if has_args or not isinstance(tool.when, str):
            self._judge("when", list(unmet_condition(agent, tool, job)))
        else:
            self._note("when", "depends", "On the call.")
        for rule in filter(self._setting, _LIMITS):
            self._note(rule, "allow", "Counted when the call is made.")
        self._check_approval(has_args)
        verdict = max((finding.verdict for finding in self._findings), key=get_args(Verdict).index)
        args = job.args if has_args else None
        return Explanation(job.caller.agent, tool.name, verdict, self._findings, args, job.repairs)

    def _identify(self) -> None:
        asked = self._question
        call = Call(user_id=asked.user_id, tenant_id=asked.tenant_id, session_id=asked.session_id)
        if self._catalog.project.issuers and asked.user_id and not self._agent.acts_for:
            # Such a call can only come with the user's own token.
            self._envelope.proven_user = asked.user_id
            self._envelope.proven_tenant = asked.tenant_id
        try:
            self._job.caller = identify(self._agent, self._envelope, call)
        except ReachError as error:
            self._note("agent.acts_for", "deny", error.message)

    def _check_arguments(self) -> bool:
        if self._question.args is None:
            return False
        try:
            timezone = self._catalog.project.timezone
            check_arguments(self._tool, self._question.args, self._job, timezone)
        except ReachError as error:
            self._note("input_schema", "deny", error.message)
            return False
        repaired = ", ".join(repair.path or "the text" for repair in self._job.repairs)
        self._note("input_schema", "allow", f"Repaired: {repaired}." if repaired else "")
        return True

    def _check_approval(self, has_args: bool) -> None:
        agent, tool, job = self._agent, self._tool, self._job
        if isinstance(tool.approval, str) and not has_args:
            self._note("approval", "depends", "On the call.")
        elif must_wait(agent, tool, job):
            why = f"Its effect is {tool.effect}. " if tool.approval is None else ""
            self._note("approval", "hold", f"{why}It waits for the {tool.approver}.")
            self._judge("approver", list(missing_approver(agent, tool, job)))
        else:
            self._note("approval", "allow")

    def _judge(self, rule: str, denials: list[Denial]) -> None:
        own = [denial for denial in denials if denial.rule == rule]
        verdict: Verdict = "allow"
        if own:
            verdict = "depends" if all(map(self._is_open_question, own)) else "deny"
        self._note(rule, verdict, " ".join(denial.message for denial in own))

    def _is_open_question(self, denial: Denial) -> bool:
        """With no call to judge, an identity that is missing may yet be given."""
        if self._question.args is not None or denial.lacks is None:
            return False
        return may_have(self._catalog, self._agent, denial.lacks)

    def _setting(self, rule: str) -> Any:
        owner, _, field = rule.rpartition(".")
        source = {"agent": self._agent, "project": self._catalog.project, "": self._tool}[owner]
        return to_jsonable_python(getattr(source, field), exclude_none=True)

    def _note(self, rule: str, verdict: Verdict, detail: str = "") -> None:
        origin = origin_of(self._catalog, self._question.agent, self._tool, rule)
        self._findings.append(Finding(rule, self._setting(rule), origin, verdict, detail))
