"""Keeps one live connector for each that the project configures."""

import asyncio

from reach.contracts.codes import Code
from reach.contracts.tools import Tool
from reach.core.catalog import Catalog
from reach.core.placeholders import MissingVariable, expand
from reach.executor.connectors.base import Connector, Delivery, ToolFailure
from reach.executor.connectors.http import Http
from reach.executor.connectors.python import PythonFunctions
from reach.project.environment import read_environment
from reach.runtime.worker import Worker


class Connections:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._catalog = worker.registry.catalog
        self._open: dict[str | None, Connector] = {}
        worker.registry.on_change(self._retire_changed)

    def of(self, tool: Tool) -> Connector:
        """Opened on first use, so that a pool needs only its own tools' secrets."""
        if tool.connector not in self._open:
            self._open[tool.connector] = self._connect(tool.connector)
        return self._open[tool.connector]

    async def close(self) -> None:
        await asyncio.gather(*(connector.close() for connector in self._open.values()))

    def _connect(self, name: str | None) -> Connector:
        folder = self._worker.settings.folder
        if name is None:
            return PythonFunctions(folder)
        config = self._catalog.project.connectors[name]
        try:
            filled = expand(config.model_dump(exclude_unset=True), read_environment(folder))
        except MissingVariable as error:
            message = f"The connector '{name}' can't be used: {error}."
            raise ToolFailure(Code.UNAVAILABLE, message, Delivery.NEVER_LEFT) from None
        assert config.type == "http"
        return Http(config.model_validate(filled))

    def _retire_changed(self, catalog: Catalog) -> None:
        old, new = self._catalog.project, catalog.project
        longest_ms = max((tool.timeout_ms for tool in self._catalog.tools.values()), default=0)
        self._catalog = catalog
        for name in list(self._open):
            if name is None:
                changed = old.code_stamp != new.code_stamp
            else:
                changed = old.connectors.get(name) != new.connectors.get(name)
            if changed or old.secrets_stamp != new.secrets_stamp:
                self._worker.background(_close_later(self._open.pop(name), longest_ms / 1000))


async def _close_later(connector: Connector, seconds: float) -> None:
    try:
        await asyncio.sleep(seconds)
    finally:
        await connector.close()
