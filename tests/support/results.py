"""Independent ways to check a summary, and to get a result back from its pages."""

import csv
import io
import json
import random
from collections import Counter
from datetime import datetime
from decimal import Decimal
from fractions import Fraction

import jmespath

from reach.contracts.messages import Caller
from reach.contracts.names import digest
from reach.contracts.shaping import CSV, JSON, Payload, ShapeRequest
from reach.summarizer.finding import find
from reach.summarizer.summaries import shape
from tests.support.corpus import CORPUS


def loads(text):
    return json.loads(bytes(text), parse_float=Decimal)


def as_payload(value):
    return Payload(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def shaped(payload, budget=2000, **rules):
    result_id = "h3f9c2a7e1b8d4c60"
    request = ShapeRequest(
        caller=Caller("a"), result_id=result_id, budget=budget, seconds=9, **rules
    )
    return shape(payload, request)


def finder(payload, budget=2000, check=len):
    """`find_result` on this payload. `check` sees each answer as it is sent."""
    name = digest(payload.media_type.encode() + payload.body)

    def ask(**args):
        page = find(name, payload, args, budget)
        check(page)
        return loads(page)

    return ask


def rebuild(ask, query="@"):
    """Follows `next_offset`, and `abridged` where an item is larger than a page."""
    whole, offset = None, 0
    while offset is not None:
        page = ask(query=query, offset=offset)
        value, offset = page["value"], page["next_offset"]
        if "abridged" in page:
            item = rebuild(ask, page["abridged"])
            value = dict.fromkeys(value, item) if isinstance(value, dict) else [item]
        if isinstance(whole, dict):
            assert not whole.keys() & value.keys()
            whole |= value
        else:
            whole = value if whole is None else whole + value
    return whole


def records_at(value, path):
    found = jmespath.search(path, value)
    return list(found.values()) if isinstance(found, dict) else found


def column(records, name):
    if any(isinstance(record, dict) and name in record for record in records):
        return [record.get(name) if isinstance(record, dict) else None for record in records]
    return [jmespath.search(name, record) for record in records]


def label(value):
    return json.dumps(value) if isinstance(value, bool) else str(value)


def check_facts(value, facts):
    """Computes each fact anew, and says how many there were."""
    for path, length in facts.get("other_lists", {}).items():
        assert len(jmespath.search(path, value)) == length
    if "count" not in facts:
        return 0
    records = records_at(value, facts["path"])
    assert facts["count"] == len(records)
    for name, told in facts.get("fields", {}).items():
        present = [item for item in column(records, name) if item is not None]
        assert told.get("missing", 0) == len(records) - len(present), name
        if "counts" in told:
            assert told["counts"] == Counter(map(label, present)), name
        if isinstance(told.get("min"), str):
            dates = sorted(filter(None, present), key=datetime.fromisoformat)
            assert (told["min"], told["max"]) == (dates[0], dates[-1]), name
        elif "min" in told:
            numbers = [Fraction(n) for n in present if type(n) in (int, Decimal, str) and n != ""]
            assert (told["min"], told["max"]) == (min(numbers), max(numbers)), name
            assert "sum" not in told or told["sum"] == sum(numbers), name
    return 1 + sum(map(len, facts.get("fields", {}).values()))


def corpus_results():
    """The name, the payload as the executor passes it on, and the value of each."""
    for file in sorted((CORPUS / "results").iterdir()):
        body = file.read_bytes()
        if file.suffix == ".csv":
            rows = csv.DictReader(io.StringIO(body.decode()))
            records = [{name: _cell(text) for name, text in row.items()} for row in rows]
            yield file.name, Payload(body, CSV), records
        else:
            payload = as_payload(json.loads(body))
            yield file.name, Payload(payload.body, JSON), loads(payload.body)


def _cell(text):
    try:
        return Decimal(text)
    except ArithmeticError:
        return text


def orders(count, seed=1):
    pick = random.Random(seed)
    return [
        {
            "id": 100_000 + n,
            "status": pick.choice(["open", "shipped", "refunded"]),
            "amount": pick.randrange(100, 99_999) / 100,
            "quantity": pick.randrange(1, 40),
            "created_at": f"2026-{pick.randrange(1, 13):02}-{pick.randrange(1, 29):02}T08:00:00Z",
            "customer": {"name": f"Customer {n}", "phone": f"138{pick.randrange(10**8):08}"},
            "note": f"Leave parcel {pick.randrange(10**6)} at the front desk",
        }
        for n in range(count)
    ]
