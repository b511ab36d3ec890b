"""Finds events in the index."""

from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql

from reach.auditor.database import EVENTS
from reach.auditor.entries import milliseconds, numbered, search_key
from reach.contracts.audit_queries import FILTERS, AuditPage, AuditQuery
from reach.contracts.limits import MIB

MOST_EVENTS = 5000
# With the largest event there can be on top, a page must still fit a NATS message.
_PAGE_BYTES = 3 * MIB
_HEAD = sql.select(sql.func.coalesce(sql.func.max(EVENTS.c.seq), 0))

Select = sql.Select[*tuple[Any, ...]]


class Found(NamedTuple):
    rows: list[Any]
    more: bool


def matching(connection: sql.Connection, query: AuditQuery, *columns: Any) -> Select:
    """Selects the columns of all the events that the query asks for, in its order."""
    seq, time_ms = EVENTS.c.seq, EVENTS.c.time_ms
    wanted: list[sql.ColumnElement[bool]] = []
    for name in FILTERS:
        if value := getattr(query, name):
            # A planner without statistics might pick any index; appending "" rules one out.
            column = EVENTS.c[name].concat("") if wanted else EVENTS.c[name]
            wanted.append(column == search_key(value))
    if query.final is not None:
        wanted.append(EVENTS.c.final == query.final)
    if query.since or query.until:
        since = milliseconds(query.since) if query.since else 0
        until = milliseconds(query.until) - 1 if query.until else 2**62
        ends = sql.select(sql.func.min(seq + 0), sql.func.max(seq + 0))
        first, last = connection.execute(ends.where(time_ms.between(since, until))).one()
        wanted += [seq.between(first or 0, last or 0), (time_ms + 0).between(since, until)]
    newest_first = query.order == "newest"
    if query.after is not None:
        wanted.append(seq < query.after if newest_first else seq > query.after)
    return sql.select(*columns).where(*wanted).order_by(seq.desc() if newest_first else seq)


def find(connection: sql.Connection, query: AuditQuery, *columns: Any) -> Found:
    """One page of rows that begin with `seq` and `body`. Large events make it shorter."""
    limit, size = min(query.limit, MOST_EVENTS), 0
    statement = matching(connection, query, EVENTS.c.seq, EVENTS.c.body, *columns).limit(limit + 1)
    rows: list[Any] = []
    with connection.execute(statement.execution_options(yield_per=50)) as result:
        for row in result:
            size += len(row[1])
            if len(rows) == limit or (rows and size > _PAGE_BYTES):
                return Found(rows, True)
            rows.append(row)
    return Found(rows, False)


def search(connection: sql.Connection, query: AuditQuery) -> AuditPage:
    head = connection.execute(_HEAD).scalar_one()
    rows, more = find(connection, query)
    events = [msgspec.Raw(numbered(seq, body)) for seq, body in rows]
    return AuditPage(events, str(rows[-1].seq) if more else None, head)
