"""NATS and Redis, set up as `reach up` does it, but stopped and started by the chaos run."""

import asyncio
import shutil
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from reach.cli.stack.binaries import find_servers
from reach.cli.stack.servers import LocalNats, LocalRedis, free_port, is_listening
from tests.chaos.proxy import Proxy
from tests.support.servers import PASSWORD
from tests.support.stack import eventually


class Server:
    def __init__(self, local, folder):
        self.port, self.url = local.port, local.url
        self._command, self._folder = local.command, folder
        self.proxy = Proxy(self.port)

    @property
    def proxied_url(self):
        return f"{self.url.rpartition(':')[0]}:{self.proxy.port}"

    async def start(self):
        with (self._folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        await eventually(lambda: is_listening(self.port))

    async def kill(self):
        self.process.kill()
        await asyncio.to_thread(self.process.wait)

    def lose_data(self):
        shutil.rmtree(self._folder / "redis")
        (self._folder / "redis").mkdir()


@dataclass
class Servers:
    nats: list[Server]
    redis: Server


@asynccontextmanager
async def running_servers(folder, project):
    programs = find_servers("nats-server", "redis-server")
    folders = [folder / "nats-server", folder / "redis-server"]
    for each in folders:
        each.mkdir()
    nats = LocalNats(programs["nats-server"], folders[0], PASSWORD, free_port())
    nats.configure(project)
    redis = LocalRedis(programs["redis-server"], folders[1], PASSWORD, free_port())
    servers = Servers([Server(nats, folders[0])], Server(redis, folders[1]))
    async with AsyncExitStack() as running:
        for server in [*servers.nats, servers.redis]:
            running.push_async_callback(server.kill)
            await server.start()
            await running.enter_async_context(server.proxy)
        yield servers
