"""How long large OpenAPI documents take to load, and how much of the corpus imports."""

import asyncio
import json
import tempfile
import time
from pathlib import Path

import yaml

from tests.support.openapi import corpus_documents, load, mismatches
from tests.support.upstream import Upstream


def generated(operations):
    """Four operations for each resource. Each resource refers to itself and to two others."""
    count, paths, schemas = operations // 4, {}, {}

    def ref(number):
        return {"$ref": f"#/components/schemas/Thing{number % count}"}

    for n in range(count):
        fields = {f"field{i}": {"type": "string", "description": f"Field {i}."} for i in range(8)}
        links = {"parent": ref(n), "owner": ref(n // 10), "parts": {"items": ref(n // 3)}}
        schemas[f"Thing{n}"] = {"type": "object", "properties": fields | links}
        body = {"content": {"application/json": {"schema": ref(n)}}}
        limit = {"name": "limit", "in": "query", "schema": {"type": "integer", "maximum": 100}}
        common = {"summary": f"Works on thing {n}.", "responses": {"200": body}}
        paths[f"/things{n}/{{id}}"] = {
            "parameters": [{"name": "id", "in": "path", "schema": {"type": "string"}}],
            "get": common | {"operationId": f"get{n}", "parameters": [limit]},
            "put": common | {"operationId": f"put{n}", "requestBody": body},
            "post": common | {"operationId": f"post{n}", "requestBody": body},
            "delete": common | {"operationId": f"delete{n}"},
        }
    return json.dumps({"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}})


def time_loads(folder):
    load(folder, json.loads(generated(4)))
    for operations in (1000, 10_000):
        text = generated(operations)
        for suffix in ("json", "yaml"):
            if suffix == "yaml":
                text = yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper)
            (folder / f"api.{suffix}").write_text(text)
            started = time.process_time()
            count = len(load(folder, f"api.{suffix}").snapshot.tools)
            spent = time.process_time() - started
            print(
                f"{count:,} operations, {len(text) / 1e6:.1f} MB of {suffix}: {spent:.2f} s of CPU"
            )


async def check_corpus(folder):
    stated = imported = 0
    wrong = []
    async with Upstream() as upstream:
        for path, operations in corpus_documents():
            stated += operations
            imported += len(load(folder, path).snapshot.tools)
            wrong += await mismatches(folder, path, upstream)
    print(f"corpus: {imported} of {stated} operations imported, {len(wrong)} requests differ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(check_corpus(Path(temporary)))
        time_loads(Path(temporary))
