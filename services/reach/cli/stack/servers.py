"""The local NATS and Redis: on loopback, each with a password."""

import json
import socket
from pathlib import Path

from reach.cli.stack.binaries import find_server
from reach.cli.stack.nats_users import SERVICE_USER, nats_users
from reach.contracts.limits import NATS_MAX_PAYLOAD
from reach.project.files import write_private
from reach.project.loader import Project

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=1)


class LocalNats:
    def __init__(self, data: Path, password: str, port: int) -> None:
        self.port = port
        self.url = f"nats://{SERVICE_USER}:{password}@{LOOPBACK}:{port}"
        self._data = data
        self._password = password
        self._config = data / "nats.conf"
        self.command = [find_server("nats-server"), "-c", str(self._config)]

    def configure(self, project: Project) -> bool:
        """Writes the configuration, and says whether it changed."""
        text = _quoted(
            {
                "listen": f"{LOOPBACK}:{self.port}",
                "max_payload": NATS_MAX_PAYLOAD,
                "max_pending": 16 * NATS_MAX_PAYLOAD,
                "jetstream": {"store_dir": str(self._data / "nats")},
                "authorization": {"users": nats_users(project, self._password)},
            }
        )
        changed = not self._config.exists() or self._config.read_text() != text
        write_private(self._config, text)
        return changed


class LocalRedis:
    def __init__(self, data: Path, password: str, port: int) -> None:
        self.port = port
        self.url = f"redis://:{password}@{LOOPBACK}:{port}"
        config, folder = data / "redis.conf", data / "redis"
        folder.mkdir(exist_ok=True)
        lines = [
            f"bind {LOOPBACK}",
            f"port {port}",
            f"requirepass {password}",
            f"dir {_quoted(str(folder))}",
            "appendonly yes",
            'save ""',
            "maxmemory-policy noeviction",
        ]
        write_private(config, "\n".join(lines) + "\n")
        self.command = [find_server("redis-server"), str(config)]
