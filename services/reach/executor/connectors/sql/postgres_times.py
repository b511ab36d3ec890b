"""PostgreSQL's times that Python has no value for: `infinity`, years BC, months in an interval."""

from typing import Any

from psycopg import Connection, DataError, adapters
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format
from psycopg.types.string import TextLoader


class _TimeOrText(Loader):
    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        self._load = (adapters.get_loader(oid, Format.TEXT) or TextLoader)(oid, context).load

    def load(self, data: Buffer) -> Any:
        try:
            return self._load(data)
        except DataError:
            return bytes(data).decode()


def keep_times_exact(connection: Connection[Any], _record: object) -> None:
    connection.adapters.register_loader("interval", TextLoader)
    for kind in ("date", "time", "timestamp", "timestamptz"):
        connection.adapters.register_loader(kind, _TimeOrText)
