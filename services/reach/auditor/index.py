"""The searchable copy of the audit stream."""

from pathlib import Path

import msgspec
import sqlalchemy as sql
from sqlalchemy.dialects.sqlite import insert

from reach.contracts import wire
from reach.contracts.audit import AuditPage, AuditQuery, Event

_FILTERS = ("trace_id", "call_id", "tool", "agent", "tenant_id", "code")
_EVENTS = sql.Table(
    "events",
    sql.MetaData(),
    sql.Column("seq", sql.Integer, primary_key=True),
    sql.Column("event_id", sql.Text, unique=True),
    *(sql.Column(name, sql.Text, index=name.endswith("_id")) for name in _FILTERS),
    sql.Column("body", sql.LargeBinary),
)


class Index:
    def __init__(self, path: Path) -> None:
        self._engine = sql.create_engine(f"sqlite:///{path}")
        with self._engine.begin() as connection:
            connection.exec_driver_sql("pragma journal_mode=wal")
            _EVENTS.metadata.create_all(connection)

    def add(self, bodies: list[bytes]) -> None:
        """An event that is there already is dropped."""
        rows = []
        for body in bodies:
            event = wire.decode(body, Event)
            rows.append({n: getattr(event, n) for n in ("event_id", *_FILTERS)} | {"body": body})
        with self._engine.begin() as connection:
            connection.execute(insert(_EVENTS).on_conflict_do_nothing(), rows)

    def search(self, query: AuditQuery) -> AuditPage:
        wanted = [_EVENTS.c[n] == value for n in _FILTERS if (value := getattr(query, n))]
        statement = (
            sql.select(_EVENTS.c.seq, _EVENTS.c.body)
            .where(_EVENTS.c.seq > int(query.after or 0), *wanted)
            .order_by(_EVENTS.c.seq)
            .limit(query.limit)
        )
        with self._engine.connect() as connection:
            rows = connection.execute(statement).all()
        more = str(rows[-1].seq) if len(rows) == query.limit else None
        return AuditPage([msgspec.Raw(row.body) for row in rows], more)
