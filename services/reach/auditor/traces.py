"""The calls of one task, laid out in time."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import sqlalchemy as sql
from msgspec.structs import replace

from reach.auditor.database import EVENTS
from reach.auditor.search import MOST_EVENTS, find, matching
from reach.contracts import wire
from reach.contracts.audit import Event
from reach.contracts.audit_queries import (
    AuditQuery,
    Stage,
    Step,
    Trace,
    TracePage,
    TraceQuery,
    TraceSummary,
)
from reach.contracts.codes import SUCCESSES, Code, ReachError

_SUMMARY_LENGTH = 120
_MOST_TRACES = 200


def find_trace(connection: sql.Connection, query: TraceQuery) -> Trace:
    wanted = AuditQuery(query.tenant_id, trace_id=query.trace_id, limit=MOST_EVENTS)
    rows, more = find(connection, wanted)
    events = [wire.decode(row.body, Event) for row in rows]
    if not (calls := _latest_of_each_call(events)):
        raise ReachError(Code.NOT_FOUND, f"The record has no trace '{query.trace_id[:128]}'.")
    calls.sort(key=_started)
    first, origin = calls[0], _started(calls[0])
    length = _since(origin, max(call.time for call in calls))
    steps = [_step(call, origin) for call in calls]
    return Trace(query.trace_id, first.session_id, first.agent, origin, length, steps, more)


def recent_traces(connection: sql.Connection, query: AuditQuery) -> TracePage:
    """Traces with a finished call that matches, by the latest such call, newest first."""
    query = replace(query, order="newest", final=True)
    limit, seen = min(query.limit, _MOST_TRACES), set()
    found: list[TraceSummary] = []
    candidates = matching(connection, query, EVENTS.c.seq, EVENTS.c.trace_id)
    with connection.execute(candidates.execution_options(yield_per=500)) as rows:
        for seq, trace_id in rows:
            if trace_id is None or trace_id in seen:
                continue
            seen.add(trace_id)
            if query.after is not None and _was_listed(connection, query, trace_id):
                continue
            if len(found) == limit:
                return TracePage(found, str(seq + 1))
            found.append(_summary(connection, query.tenant_id, trace_id))
    return TracePage(found, None)


def _was_listed(connection: sql.Connection, query: AuditQuery, trace_id: str) -> bool:
    whole = replace(query, trace_id=trace_id, after=None)
    latest = connection.scalar(matching(connection, whole, EVENTS.c.seq).limit(1))
    return (latest or 0) >= (query.after or 0)


def _summary(connection: sql.Connection, tenant_id: str | None, trace_id: str) -> TraceSummary:
    query = AuditQuery(tenant_id, trace_id=trace_id, final=True)
    columns = EVENTS.c.tool, EVENTS.c.code
    sums = sql.func.count(), sql.func.max(EVENTS.c.time_ms)
    groups = connection.execute(
        matching(connection, query, *columns, *sums)
        .group_by(*columns)
        .order_by(None)
        .order_by(sql.func.min(EVENTS.c.seq))
    ).all()
    body = connection.execute(matching(connection, query, EVENTS.c.body).limit(1)).scalar_one()
    first = wire.decode(body, Event)
    started = _started(first)
    return TraceSummary(
        trace_id,
        first.session_id,
        first.agent,
        first.tenant_id,
        started,
        ms=round(max(max(g[3] for g in groups) - started.timestamp() * 1000, first.ms or 0), 2),
        calls=sum(count for _, _, count, _ in groups),
        failures=sum(count for _, code, count, _ in groups if code not in SUCCESSES),
        tools=list(dict.fromkeys(tool for tool, *_ in groups if tool))[:20],
    )


def _latest_of_each_call(events: Iterable[Event]) -> list[Event]:
    """Every final event, and for a call that is still open, the last word on it."""
    finished: list[Event] = []
    still_open: dict[object, Event] = {}
    for event in events:
        key = (event.agent, event.tenant_id, event.user_id, event.session_id, event.call_id)
        if event.final:
            finished.append(event)
            still_open.pop(key, None)
        elif event.call_id and (event.kind != "approval" or key in still_open):
            still_open[key] = event
    return [*finished, *still_open.values()]


def _started(call: Event) -> datetime:
    return call.time - timedelta(milliseconds=call.ms or 0)


def _since(origin: datetime, moment: datetime) -> float:
    return round((moment - origin).total_seconds() * 1000, 2)


def _step(call: Event, origin: datetime) -> Step:
    start = offset = _since(origin, _started(call))
    stages = []
    for name, ms in call.stages.items():
        stages.append(Stage(name, round(offset, 2), ms))
        offset += ms
    args = call.args or call.sent_args or {}
    summary = args if isinstance(args, str) else wire.encode(args).decode()
    if len(summary) > _SUMMARY_LENGTH:
        summary = summary[: _SUMMARY_LENGTH - 1] + "…"
    still = Code.NEEDS_APPROVAL if call.kind == "held" else Code.PENDING
    return Step(
        tool=call.tool,
        args_summary=summary,
        status=call.code if call.final and call.code else still,
        latency_ms=call.ms,
        output_tokens=(call.tokens_after or 0) if call.final else None,
        call_id=call.call_id or "",
        agent=call.agent,
        reason=call.reason,
        error_msg=call.error_msg,
        start_ms=start,
        stages=stages,
        attempts=call.attempts,
    )
