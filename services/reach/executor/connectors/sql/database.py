"""One call as one transaction. Everything here blocks, and runs on a thread."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, TextClause, bindparam, make_url, text
from sqlalchemy.exc import SQLAlchemyError

from reach.contracts import wire
from reach.contracts.clock import seconds_until
from reach.contracts.codes import Code
from reach.contracts.model import derived
from reach.contracts.shaping import Payload
from reach.contracts.sql_binding import SqlConnector
from reach.contracts.tools import Tool
from reach.core.bare_schemas import stated_defaults
from reach.core.queries import AS_LIST, IS_GIVEN, parse_query
from reach.executor.connectors.base import Delivery, Request, ToolFailure, Unshowable, unreachable
from reach.executor.connectors.sql.dialects import dialect_of
from reach.executor.connectors.sql.rows import ROWS_AT_ONCE, rows_payload

# A statement is stopped this long before the deadline, so that its rollback is known.
_MARGIN_SECONDS = 0.1


class Database:
    def __init__(self, config: SqlConnector, folder: Path) -> None:
        self.tenant_setting = config.tenant_setting
        try:
            url = make_url(config.url)
            self.dialect = dialect_of(url)
            self._engine = self.dialect.engine(url, folder, config.connections)
        except ImportError as error:
            message = f"The database's driver is not installed: pip install {error.name}"
            raise ToolFailure(Code.UNAVAILABLE, message, Delivery.NEVER_LEFT) from None
        except (SQLAlchemyError, ValueError):
            message = "The connector's `url` is not a database URL that SQLAlchemy knows."
            raise ToolFailure(Code.UNAVAILABLE, message, Delivery.NEVER_LEFT) from None

    def connect(self) -> Connection:
        try:
            return self._engine.connect()
        except SQLAlchemyError as error:
            raise unreachable(f"The database can't be reached: {_cause(error)}") from None

    def transaction(self, request: Request) -> "Transaction":
        return Transaction(self, request)

    def check(self) -> None:
        self.connect().close()

    def close(self) -> None:
        self._engine.dispose()


@derived
def _statement(tool: Tool) -> TextClause:
    query = parse_query(tool.sql or "")
    lists = (name for name in query.bound if name.endswith(AS_LIST))
    return text(query.text).bindparams(*(bindparam(name, expanding=True) for name in lists))


def _cause(error: BaseException) -> str:
    """Without the statement, and without the details, which may quote another tenant's row."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]


class Transaction:
    def __init__(self, database: Database, request: Request) -> None:
        self._database = database
        self._dialect = database.dialect
        self._request = request
        self._is_read = request.tool.effect == "read"
        self._is_abandoned = False
        self._is_committing = False
        # Set while the connection is this call's, so that no other call's statement is stopped.
        self._driver: Any = None
        self._holding = threading.Lock()

    def run(self) -> Payload:
        with self._database.connect() as link:
            self._driver = link.connection.driver_connection
            try:
                return self._run(link)
            except (SQLAlchemyError, OverflowError, UnicodeError) as error:
                raise self._failure(error) from None
            finally:
                self._dialect.end(self._driver)
                with self._holding:
                    self._driver = None

    def abandon(self) -> None:
        self._is_abandoned = True
        with self._holding, suppress(Exception):
            if self._driver:
                self._dialect.interrupt(self._driver)

    def _run(self, link: Connection) -> Payload:
        self._dialect.begin(link, self._is_read, self._seconds_left)
        if setting := self._database.tenant_setting:
            self._dialect.confine(link, setting, self._tenant())
        try:
            payload = self._execute(link)
        except Unshowable:
            self._finish(link)
            raise
        self._finish(link)
        return payload

    def _execute(self, link: Connection) -> Payload:
        tool = self._request.tool
        # Otherwise the driver loads every row, however few are wanted.
        is_streamed = self._is_read and parse_query(tool.sql or "").is_select
        options = {"yield_per": min(tool.max_rows + 1, ROWS_AT_ONCE)} if is_streamed else {}
        with link.execute(_statement(tool), self._parameters(), execution_options=options) as rows:
            if rows.returns_rows:
                return rows_payload(list(rows.keys()), iter(rows), tool.max_rows)
            return Payload(wire.encode({"rows_affected": max(rows.rowcount, 0)}))

    def _finish(self, link: Connection) -> None:
        """What is not committed here is rolled back as the connection is returned."""
        if self._is_read:
            return
        if self._seconds_left() <= 0:
            raise self._too_slow()
        self._is_committing = True
        link.commit()

    def _parameters(self) -> dict[str, Any]:
        tool, convert = self._request.tool, self._dialect.parameter
        values: dict[str, Any] = {}
        args = stated_defaults(tool.input_schema) | self._request.args
        for name, argument in parse_query(tool.sql or "").bound.items():
            value = args.get(argument)
            if name.endswith(IS_GIVEN):
                values[name] = int(value is not None)
            elif name.endswith(AS_LIST):
                values[name] = list(map(convert, value if isinstance(value, list) else [value]))
            else:
                values[name] = convert(value)
        return values

    def _tenant(self) -> str:
        tenant = self._request.job.caller.tenant_id
        if tenant is None and not self._request.tool.shared:
            message = "This tool acts for a tenant, and the call names none. Give a tenant_id."
            raise ToolFailure(Code.FORBIDDEN, message, Delivery.NEVER_LEFT)
        return tenant or ""

    def _seconds_left(self) -> float:
        left = seconds_until(self._request.job.deadline) - _MARGIN_SECONDS
        return 0 if self._is_abandoned else left

    def _too_slow(self) -> ToolFailure:
        message = "The query took too long, so it was stopped. It changed nothing."
        return ToolFailure(Code.TIMEOUT, message, Delivery.ANSWERED, transient=self._is_read)

    def _failure(self, error: Exception) -> ToolFailure:
        if getattr(error, "connection_invalidated", False):
            delivery = Delivery.UNKNOWN if self._is_committing else Delivery.REFUSED_UNRUN
            return unreachable("The connection to the database broke.", delivery)
        if self._seconds_left() <= 0:
            return self._too_slow()
        message = f"The database refused the query: {_cause(error)}"
        return ToolFailure(Code.TOOL_ERROR, message, Delivery.ANSWERED)
