"""The guard, its explanations and `reach check` agree on who may call what."""

import pytest

from reach.contracts.codes import ReachError
from reach.contracts.explanations import Question
from reach.contracts.jobs import Envelope
from reach.contracts.messages import Call
from reach.core.catalog import compose
from reach.core.reach_map import reach_of
from reach.guard.decision import decide
from reach.guard.explain import explain
from reach.guard.intake import blank_job
from reach.project.advice import advise
from tests.support.projects import load, problems

FLOW = """
agents:
  clerk: {tools: [close]}
  stranger: {tools: ["close_*"]}
flows:
  close: {steps: {ask: {approval: "Close the books?"}}}
"""


def test_a_flows_question_is_granted_with_its_flow_and_only_so(tmp_path):
    project = load(tmp_path, FLOW)
    catalog = compose(project.snapshot, [], 0)
    [question] = catalog.tools.keys() - {"close"}

    def decided(agent):
        job = blank_job(Envelope(agent, tool=question), "")
        decide(catalog, Call(), job)
        return job

    assert decided("clerk").rule == "agent.tools: close"
    assert explain(catalog, Question("clerk", question)).verdict == "hold"
    assert {each.tool for each in reach_of(catalog, "clerk")} == {"close", question}

    with pytest.raises(ReachError, match="no tool named"):
        decided("stranger")
    assert explain(catalog, Question("stranger", question)).verdict == "deny"
    assert reach_of(catalog, "stranger") == []
    assert question not in {each.subject for each in advise(project)}


def test_a_condition_on_a_flow_is_checked_when_it_loads(tmp_path):
    [problem] = problems(tmp_path, FLOW + "tools: {close: {when: amount > 1}}")
    assert problem.startswith("reach.yaml:6: 'close' has a faulty `when`")
