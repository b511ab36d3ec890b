import pytest

from reach.project.advice import advise
from reach.project.loader import load_project

PROJECT = """
tools:
  find:
    request: GET http://127.0.0.1:9/find
    input_schema: {type: object, required: [q], properties: {q: {type: string}, tenant: {}}}
    inject: {tenant: tenant_id}
    examples: [{question: Where is it, args: %s}]
"""


@pytest.mark.parametrize(
    ("args", "fits"), [("{q: a}", True), ("{}", False), ("{q: a, tenant: acme}", False)]
)
def test_an_example_that_would_be_refused_is_pointed_out(tmp_path, args, fits):
    (tmp_path / "reach.yaml").write_text(PROJECT % args)
    assert ("unfit_example" not in {each.kind for each in advise(load_project(tmp_path))}) == fits
