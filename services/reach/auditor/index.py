"""Writes the index. Rows, chain, sums and the place in the stream change in one transaction.

So any number of auditors may offer the same messages, and any may be killed at any moment.
"""

from typing import NamedTuple

import sqlalchemy as sql
from msgspec import Struct
from msgspec.structs import replace

from reach.auditor.chain import Sealer
from reach.auditor.database import EVENTS, PROGRESS, REPEATS, TALLIES, Database
from reach.auditor.entries import Entry, Message, read_message, search_key
from reach.auditor.tallies import DAY, FINE, HOUR, Task, tally, task_of
from reach.contracts import wire
from reach.contracts.audit_queries import Mark
from reach.contracts.names import digest

FORMAT = 1

_STATE = sql.select(PROGRESS.c.state)
_SAVE = sql.update(PROGRESS).values(state=sql.bindparam("new"))
_KNOWN_IDS = sql.select(EVENTS.c.event_id, EVENTS.c.seq).where(
    EVENTS.c.event_id.in_(sql.bindparam("ids", expanding=True))
)
_KNOWN_TRACES = (
    sql.select(EVENTS.c.trace_id)
    .where(EVENTS.c.trace_id.in_(sql.bindparam("ids", expanding=True)))
    .distinct()
)
_KNOWN_TASK = (
    sql.select(EVENTS.c.seq)
    .where(
        EVENTS.c.trace_id == sql.bindparam("trace"),
        sql.func.coalesce(EVENTS.c.tenant_id, "") == sql.bindparam("tenant"),
        EVENTS.c.final,
    )
    .limit(1)
)


class Start(Struct, frozen=True):
    """Where the chain begins: after the last record that retention has removed."""

    mark: Mark = Mark()
    # Later messages that repeat a removed event. A rebuild must drop them as well.
    repeats: tuple[int, ...] = ()


class Progress(Struct):
    format: int
    head: Mark
    # The last message that was read, and a digest by which to know it again.
    read: int
    stamp: str = ""
    # What is added to the stream's numbers. It is 0 unless the stream has lost messages.
    shift: int = 0
    skip: tuple[int, ...] = ()


class Batch(NamedTuple):
    """All messages after the one numbered `after`, up to the last here."""

    after: int
    shift: int
    messages: list[Message]


def read_progress(connection: sql.Connection) -> Progress | None:
    state = connection.scalar(_STATE)
    return wire.decode(state.encode(), Progress) if state else None


def _save(connection: sql.Connection, progress: Progress) -> None:
    connection.execute(_SAVE, {"new": wire.encode(progress).decode()})


class Index:
    def __init__(self, database: Database, sealer: Sealer) -> None:
        self.database = database
        self.sealer = sealer

    def progress(self) -> Progress | None:
        with self.database.reading() as connection:
            return read_progress(connection)

    def begin(self, start: Start, *, anew: bool = False) -> Progress:
        """Sets up an index that is missing; with `anew`, one that exists is emptied first."""
        with self.database.writing() as connection:
            if not anew and (progress := read_progress(connection)):
                return progress
            for table in (EVENTS, REPEATS, TALLIES, PROGRESS):
                connection.execute(sql.delete(table))
            progress = Progress(FORMAT, start.mark, start.mark.seq, skip=start.repeats)
            connection.execute(sql.insert(PROGRESS).values(state=wire.encode(progress).decode()))
            return progress

    def shift(self, stale: Progress, shift: int) -> None:
        """Numbers the stream's messages anew, unless another auditor has done it already."""
        with self.database.writing() as connection:
            if read_progress(connection) == stale:
                _save(connection, replace(stale, shift=shift, stamp=""))

    def append(self, batch: Batch) -> tuple[Progress | None, list[Message]]:
        """Returns the progress afterwards, and the events that this call added.

        A batch that would leave a gap, as after a rebuild has begun, adds nothing.
        """
        with self.database.writing() as connection:
            progress = read_progress(connection)
            if not progress or progress.read < batch.after or progress.shift != batch.shift:
                return progress, []
            unread = [message for message in batch.messages if message.seq > progress.read]
            if not unread:
                return progress, []
            added = self._add(connection, progress, unread)
            progress.read, progress.stamp = unread[-1].seq, digest(unread[-1].body)
            _save(connection, progress)
        return progress, added

    def remove_through(self, seq: int) -> None:
        with self.database.writing() as connection:
            connection.execute(sql.delete(EVENTS).where(EVENTS.c.seq <= seq))
            connection.execute(sql.delete(REPEATS).where(REPEATS.c.seq <= seq))

    def remove_tallies(self, before_ms: int) -> None:
        with self.database.writing() as connection:
            for span in (FINE, HOUR, DAY):
                expired = TALLIES.c.start <= before_ms // 1000 - span
                connection.execute(sql.delete(TALLIES).where(TALLIES.c.span == span, expired))

    def _add(
        self, connection: sql.Connection, progress: Progress, messages: list[Message]
    ) -> list[Message]:
        entries = [read_message(message) for message in messages]
        ids = [search_key(entry.event_id) for entry, _ in entries]
        first_seqs = {row[0]: row[1] for row in connection.execute(_KNOWN_IDS, {"ids": ids})}
        rows, repeats, added, calls = [], [], [], []
        for message, event_id, (entry, body) in zip(messages, ids, entries, strict=True):
            seq, previous = message.seq, progress.head
            first = 0 if seq in progress.skip else first_seqs.setdefault(event_id, seq)
            if first != seq:
                repeats.append((seq, first))
                continue
            progress.head = self.sealer.link(previous, seq, body.encode())
            rows.append(
                (seq, previous.seq, previous.hash, progress.head.hash, body, *entry.columns())
            )
            added.append(message)
            if entry.final:
                calls.append(entry)
        if calls:
            sums = tally(calls, self._known_tasks(connection, calls))
            connection.exec_driver_sql(self.database.add_tallies, sums)
        if rows:
            connection.exec_driver_sql(self.database.add_events, rows)
        if repeats:
            connection.exec_driver_sql(self.database.add_repeats, repeats)
        return added

    def _known_tasks(self, connection: sql.Connection, calls: list[Entry]) -> set[Task]:
        traces = list({call.trace_id for call in calls})
        seen = set(connection.scalars(_KNOWN_TRACES, {"ids": traces}))
        return {
            task
            for task in {task_of(call) for call in calls if call.trace_id in seen}
            if connection.scalar(_KNOWN_TASK, {"trace": task[0], "tenant": task[1] or ""})
        }
