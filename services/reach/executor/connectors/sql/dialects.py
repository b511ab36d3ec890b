"""What each kind of database needs for a read-only transaction that ends in time."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, text

from reach.contracts import wire
from reach.contracts.codes import Code
from reach.executor.connectors.base import Delivery, ToolFailure

_CONNECT_SECONDS = 5
_POOL: dict[str, Any] = {"max_overflow": -1, "pool_pre_ping": True, "pool_use_lifo": True}
_BEGIN = text(
    "select set_config('statement_timeout', :ms, true), "
    "set_config('intervalstyle', 'iso_8601', true)"
)
_CONFINE = text("select set_config(:setting, :tenant, true)")


def _json(value: Any) -> str:
    return wire.encode(value).decode()


class Dialect:
    """Any database. A read is rolled back, but may go on there after its deadline."""

    def engine(self, url: URL, folder: Path, size: int) -> Engine:
        return create_engine(url, pool_size=size, **_POOL)

    def begin(self, link: Connection, is_read: bool, seconds_left: Callable[[], float]) -> None:
        """Prepares the transaction."""

    def confine(self, link: Connection, setting: str, tenant: str) -> None:
        raise _misconfigured("`tenant_setting` needs PostgreSQL")

    def interrupt(self, driver: Any) -> None:
        """Stops the statement that runs on another thread."""

    def end(self, driver: Any) -> None:
        """Undoes what `begin` set on the connection itself."""

    def parameter(self, value: Any) -> Any:
        return _json(value) if isinstance(value, dict | list) else value


class Sqlite(Dialect):
    def engine(self, url: URL, folder: Path, size: int) -> Engine:
        # `mode=rw`, so that a mistyped path is an error and not a new, empty database.
        file = (folder / (url.database or "").removeprefix("file:")).as_uri()
        query = {"mode": "rw", **url.query, "uri": "true"}
        url = url.set(database=file, query=query)
        return create_engine(url, pool_size=size, **_POOL | {"pool_pre_ping": False})

    def begin(self, link: Connection, is_read: bool, seconds_left: Callable[[], float]) -> None:
        driver = link.connection.driver_connection
        assert isinstance(driver, sqlite3.Connection)
        driver.execute(f"pragma query_only = {int(is_read)}")
        driver.execute(f"pragma busy_timeout = {int(seconds_left() * 1000) + 1}")
        # The driver begins one by itself only before some kinds of statement.
        link.exec_driver_sql("begin" if is_read else "begin immediate")
        driver.set_progress_handler(lambda: seconds_left() <= 0, 20_000)

    def end(self, driver: Any) -> None:
        with suppress(sqlite3.ProgrammingError):  # it was closed
            driver.set_progress_handler(None, 0)

    def parameter(self, value: Any) -> Any:
        return str(value) if isinstance(value, Decimal) else super().parameter(value)


class Postgres(Dialect):
    def engine(self, url: URL, folder: Path, size: int) -> Engine:
        from reach.executor.connectors.sql.postgres_times import keep_times_exact  # needs psycopg

        query = {"connect_timeout": str(_CONNECT_SECONDS), **url.query}
        url = url.set(drivername="postgresql+psycopg", query=query)
        engine = create_engine(url, pool_size=size, json_deserializer=wire.parse, **_POOL)
        event.listen(engine, "connect", keep_times_exact)
        return engine

    def begin(self, link: Connection, is_read: bool, seconds_left: Callable[[], float]) -> None:
        link.execution_options(postgresql_readonly=is_read)
        link.execute(_BEGIN, {"ms": str(int(max(seconds_left(), 0) * 1000) + 1)})

    def confine(self, link: Connection, setting: str, tenant: str) -> None:
        if "is_confined" not in link.info:
            exempt = "relrowsecurity and not row_security_active(oid)"
            if table := link.scalar(text(f"select relname from pg_class where {exempt}")):
                raise _misconfigured(
                    f"its database user is exempt from the row-level security of '{table}', as a "
                    "superuser or the table's owner is, and would see every tenant's rows"
                )
            link.info["is_confined"] = True
        link.execute(_CONFINE, {"setting": setting, "tenant": tenant})

    def interrupt(self, driver: Any) -> None:
        driver.cancel_safe(timeout=_CONNECT_SECONDS)

    def parameter(self, value: Any) -> Any:
        if isinstance(value, list) and not any(isinstance(item, dict) for item in value):
            # An array, whose items must all be of one type.
            is_mixed = any(isinstance(item, float | Decimal) for item in value)
            return [Decimal(str(i)) if is_mixed and type(i) in (int, float) else i for i in value]
        # As a double it would reach a numeric column with 15 digits.
        return Decimal(repr(value)) if isinstance(value, float) else super().parameter(value)


def dialect_of(url: URL) -> Dialect:
    kinds = {"sqlite": Sqlite, "postgresql": Postgres, "postgres": Postgres}
    return kinds.get(url.get_backend_name(), Dialect)()


def _misconfigured(cause: str) -> ToolFailure:
    message = f"The connector can't be used: {cause}."
    return ToolFailure(Code.UNAVAILABLE, message, Delivery.NEVER_LEFT)
