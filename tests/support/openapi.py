"""Loads OpenAPI documents, and compares recorded requests with what a document says."""

import json
import re
from email.parser import BytesParser
from email.policy import HTTP
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml

from reach.project.loader import load_project
from tests.support.corpus import CORPUS
from tests.support.direct import connector_for, request_for


def load(folder, document, url="http://127.0.0.1:9/", tools=None, **connector):
    """The project that imports `document`: a path, a URL, or the document itself."""
    if isinstance(document, dict):
        (folder / "api.json").write_text(json.dumps(document))
        document = "api.json"
    api = {"type": "openapi", "spec": str(document), "url": url} | connector
    text = yaml.safe_dump({"connectors": {"api": api}, "tools": tools or {}})
    (folder / "reach.yaml").write_text(text)
    return load_project(folder)


def corpus_documents():
    """Each document's path and its number of operations."""
    index = CORPUS / "openapi" / "index.json"
    entries = json.loads(index.read_text()) if index.exists() else []
    return [(index.parent / entry["file"], entry["operations"]) for entry in entries]


def sample(schema, root, depth=0):
    """A value of the schema's shape, with every field near the top and awkward text."""
    if "$ref" in schema:
        return sample(root["$defs"][schema["$ref"].rpartition("/")[2]], root, depth)
    if "enum" in schema:
        return schema["enum"][0]
    if branches := schema.get("anyOf") or schema.get("allOf"):
        return sample(branches[0], root, depth)
    kind = schema.get("type", "object" if "properties" in schema else "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        fields = schema.get("properties", {}) if depth < 3 else {}
        return {name: sample(item, root, depth + 1) for name, item in fields.items()}
    if kind == "array":
        return [sample(schema.get("items", {}), root, depth + 1)] * 2
    return {"integer": 7, "number": 1.5, "boolean": True}.get(kind, "a b&c=d/é")


async def mismatches(folder, path, upstream):
    """Calls every tool of a document, and lists where a request differs from the document."""
    document = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    project = load(folder, path, f"{upstream.url}/").snapshot
    connector, found = connector_for(project.connectors["api"]), []
    for tool in project.tools.values():
        args = sample(tool.input_schema, tool.input_schema)
        await connector.call(request_for(tool, args))
        differences = _differences(document, tool.request, args, upstream.seen[-1])
        found += [f"{path.name} {tool.request}: {each}" for each in differences]
    await connector.close()
    return found


def _follow(document, value):
    while "$ref" in value:
        steps, value = value["$ref"].split("/")[1:], document
        for step in steps:
            value = value[step]
    return value


def _text(value):
    return (
        value
        if isinstance(value, str)
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    )


def _differences(document, request, args, seen):
    method, template = request.split()
    item = document["paths"][template]
    operation = item[method.lower()]
    stated = [*item.get("parameters", []), *operation.get("parameters", [])]
    parameters = {(p["in"], p["name"]): p for p in (_follow(document, each) for each in stated)}
    target = urlsplit(seen.target)
    wanted = [re.sub(r"\{(.+?)\}", lambda m: _text(args[m[1]]), s) for s in template.split("/")]
    if (seen.method, [unquote(s) for s in target.path.split("/")]) != (method, wanted):
        yield f"went to {seen.method} {target.path}"

    query, rest = [], dict(args)
    for (place, name), parameter in parameters.items():
        if place in ("body", "formData") or name.lower() in ("authorization", "content-type"):
            continue
        value = rest.pop(name)
        values = [_text(each) for each in (value if isinstance(value, list) else [value])]
        repeats = parameter.get("collectionFormat") == "multi" or (
            "openapi" in document and parameter.get("explode", True)
        )
        if place == "query":
            query += [(name, v) for v in (values if repeats else [",".join(values)])]
        elif place == "header" and seen.headers.get(name) != ",".join(values):
            yield f"has the header {name}: {seen.headers.get(name)}"
    if sorted(parse_qsl(target.query, keep_blank_values=True)) != sorted(query):
        yield f"has the query {target.query}"

    types = list(_follow(document, operation.get("requestBody", {})).get("content", {}))
    if any(place in ("body", "formData") for place, _ in parameters):
        types = operation.get("consumes") or document.get("consumes") or ["application/json"]
    yield from _body_differences(types, rest, seen)


def _body_differences(types, rest, seen):
    content_type = seen.headers.get("Content-Type", "")
    if not types:
        yield from ["has a body"] if seen.body or rest else []
        return
    if content_type.partition(";")[0] not in types and "*/*" not in types:
        yield f"is sent as {content_type}, not as one of {types}"
    fields = {name.removeprefix("body_"): value for name, value in rest.items()}
    pairs = sorted(
        (name, _text(each))
        for name, value in fields.items()
        for each in (value if isinstance(value, list) else [value])
    )
    if "json" in content_type:
        is_same = json.loads(seen.body) in (fields, rest.get("body"))
    elif "urlencoded" in content_type:
        is_same = sorted(parse_qsl(seen.body.decode())) == pairs
    elif "multipart" in content_type:
        parts = form_parts(seen)
        is_same = sorted((name, content.decode()) for name, _, _, content in parts) == pairs
    else:
        is_same = seen.body.decode() == rest["body"]
    if not is_same:
        yield f"has the body {seen.body[:200]}"


def form_parts(seen):
    """The name, file name, type and content of each part of a multipart request."""
    head = f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part.get_content_type(),
            part.get_payload(decode=True),
        )
        for part in BytesParser(policy=HTTP).parsebytes(head + seen.body).get_payload()
    ]
