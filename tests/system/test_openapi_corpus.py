"""Public documents import whole, and their tools send what the documents say."""

import jsonschema_rs
import pytest

from tests.support.corpus import needs_corpus
from tests.support.openapi import corpus_documents, load, mismatches

pytestmark = needs_corpus
each_document = pytest.mark.parametrize(
    ("path", "operations"), corpus_documents(), ids=lambda value: getattr(value, "stem", "")
)


@each_document
def test_every_operation_becomes_a_tool_with_valid_schemas(tmp_path, path, operations):
    project = load(tmp_path, path)
    assert len(project.snapshot.tools) == operations, project.warnings
    for tool in project.snapshot.tools.values():
        for schema in (tool.input_schema, tool.returns or {}):
            jsonschema_rs.Draft202012Validator(schema, offline=True)


@each_document
async def test_requests_match_the_document(tmp_path, upstream, path, operations):
    before = len(upstream.seen)
    assert await mismatches(tmp_path, path, upstream) == []
    assert len(upstream.seen) - before == operations
