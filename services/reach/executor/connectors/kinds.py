"""Makes the connector that a configuration describes."""

from reach.contracts.binding import ConnectorConfig
from reach.executor.concealment import Conceal
from reach.executor.connectors.base import Connector
from reach.executor.connectors.custom import Custom
from reach.executor.connectors.http import Http
from reach.executor.connectors.mcp.connector import Mcp
from reach.executor.connectors.sql.connector import Sql
from reach.runtime.worker import Worker


def make_connector(
    name: str, config: ConnectorConfig, worker: Worker, conceal: Conceal
) -> Connector:
    folder = worker.settings.folder
    match config.type:
        case "custom":
            return Custom(name, config, folder)
        case "http" | "openapi":
            return Http(config, worker)
        case "mcp":
            return Mcp(name, config, worker, conceal)
        case "sql":
            return Sql(config, folder)
