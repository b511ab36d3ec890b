"""Any change to an export is found, and named by its line."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reach.auditor import exports
from reach.auditor.chain import Sealer
from reach.auditor.database import Database
from reach.auditor.entries import Message
from reach.auditor.index import Batch, Index, Start
from reach.contracts.audit_queries import AuditQuery, ExportQuery, Mark
from tests.support.audit import call_event

SECRET = "the key"
COUNT = 12
places = st.integers(0, COUNT - 1)


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    """Every second record, exported in several pages."""
    database = Database(None, tmp_path_factory.mktemp("export"))
    database.create()
    index = Index(database, Sealer(SECRET, "index"))
    index.begin(Start())
    args = {"n": 10**30, "x": 1e-7, "text": "é\u2028"}
    events = [call_event(f"e{n}", agent=f"a{n % 2}", args=args) for n in range(2 * COUNT)]
    index.append(
        Batch(0, 0, [Message(n + 1, json.dumps(e).encode(), 0) for n, e in enumerate(events)])
    )
    text, request = "", ExportQuery(AuditQuery(agent="a1"), "jsonl", Mark())
    with database.reading() as connection, pytest.MonkeyPatch.context() as patch:
        patch.setattr(exports, "_PAGE", 4)
        while request.after:
            page = exports.export_page(connection, request, SECRET)
            text, request.after = text + page.text, page.next
    database.close()
    return text.encode().splitlines()


def fault_of(lines, secret=SECRET):
    fault = exports.verify_export(lines, secret).fault
    return fault and (fault.kind, fault.line)


def test_an_export_holds_however_it_was_saved(lines):
    respelled = [json.dumps(json.loads(line), sort_keys=True).encode() + b"\r\n" for line in lines]
    assert exports.verify_export(lines, SECRET).records == COUNT
    assert fault_of([b"\xef\xbb\xbf" + respelled[0], *respelled[1:], b"\r\n"]) is None
    assert fault_of(lines, "another key") == ("edited", 1)


@given(places, st.sampled_from([(b"echo", b"evil"), (b'"chain"', b'"c"'), (b"{", b"")]))
def test_an_edit(lines, at, change):
    edited = [line.replace(*change) if n == at else line for n, line in enumerate(lines)]
    assert fault_of(edited) == ("edited", at + 1)


@given(places, places)
def test_a_removal(lines, first, more):
    kind = "cut_off" if first + more + 1 >= COUNT else "removed"
    assert fault_of(lines[:first] + lines[first + more + 1 :]) == (kind, first + 1)


@given(st.permutations(range(COUNT)))
def test_another_order(lines, order):
    moved = [n + 1 for n, was in enumerate(order) if n != was]
    assert fault_of([lines[n] for n in order]) == (("reordered", moved[0]) if moved else None)


def test_a_cut_cannot_be_passed_off_as_the_end(lines):
    forged = json.loads(lines[4])
    forged["chain"]["last"] = True
    assert fault_of([*lines[:4], json.dumps(forged).encode()]) == ("edited", 5)
