"""Starts the local stack, keeps it running, and applies edits to the project."""

import asyncio
import gc
import json
import os
import signal
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import nats.errors

from reach.cli.publishing import publish
from reach.cli.services import serve
from reach.cli.stack.children import Child, Family, run_server
from reach.cli.stack.files import credentials, lock_data
from reach.cli.stack.servers import LOOPBACK, LocalNats, LocalRedis, free_port
from reach.cli.terminal import CommandError, say
from reach.client.address import RUN_FILE
from reach.contracts.access import Operator
from reach.contracts.codes import Unreachable
from reach.core.keys import hash_key
from reach.project.files import stamp, watched_files, write_private
from reach.project.loader import Project, load_project
from reach.project.problems import ProjectError
from reach.runtime.settings import Settings

# Whoever can read the data folder is this operator. No project can use the name.
LOCAL_OPERATOR = "local.owner"
_START_SECONDS = 120
_SERVERS = ("nats", "redis")


class Supervisor:
    def __init__(self, settings: Settings, copies: Mapping[str, int], port: int) -> None:
        self._settings = settings
        os.environ["REACH_DATA"] = str(settings.data)
        self._copies = copies
        self._port = port
        self._children: list[Child] = []
        self._nats: LocalNats | None = None
        self._stopping = False
        self._seen = stamp(sorted(watched_files(settings.folder)))
        self._project = load_project(settings.folder)

    def run(self, on_ready: Callable[[str], object]) -> None:
        """Returns after SIGTERM or Ctrl-C, with every child gone."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        with lock_data(self._settings.data) as lock:
            run_file = self._settings.data / RUN_FILE
            run_file.unlink(missing_ok=True)
            family = Family(lock)
            try:
                self._start(family)
                self._write_run_file()
                on_ready(self._http_url)
                while not self._stopping:
                    time.sleep(0.1)
                    if any([child.revive() for child in self._children]):  # noqa: C419
                        self._write_run_file()
                    self._reload_if_edited()
            finally:
                run_file.unlink(missing_ok=True)
                self._stop_children()
                family.end()

    def _start(self, family: Family) -> None:
        try:
            listener = socket.create_server((LOOPBACK, self._port), backlog=2048)
        except OSError as error:
            raise CommandError(f"Can't use port {self._port}: {error}. Try --port.") from None
        self._http_url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        self._settings = replace(self._settings, http_socket=listener)
        self._start_servers(family)
        self._publish(self._project)
        gc.freeze()
        workers = [
            Child(family, name, partial(serve, [name], self._settings))
            for name, count in self._copies.items()
            for _ in range(count)
        ]
        self._children += workers
        self._wait_until(lambda: all(worker.is_ready for worker in workers))

    def _start_servers(self, family: Family) -> None:
        data = self._settings.data
        self._credentials = credentials(data)
        servers: dict[str, LocalNats | LocalRedis] = {}
        if not self._settings.nats_url:
            servers["nats"] = self._nats = LocalNats(data, self._credentials["nats"], free_port())
            self._nats.configure(self._project)
            self._settings = replace(self._settings, nats_url=self._nats.url)
        if not self._settings.redis_url:
            servers["redis"] = LocalRedis(data, self._credentials["redis"], free_port())
            self._settings = replace(self._settings, redis_url=servers["redis"].url)
        for name, server in servers.items():
            main = partial(run_server, server.command, data / f"{name}.log")
            self._children.append(Child(family, name, main))
        self._wait_until(lambda: all(_listens(server.port) for server in servers.values()))

    def _wait_until(self, is_ready: Callable[[], bool]) -> None:
        give_up = time.monotonic() + _START_SECONDS
        while not is_ready():
            for child in self._children:
                if not child.is_alive:
                    log = self._settings.data / f"{child.name}.log"
                    where = f" See {log}." if child.name in _SERVERS else ""
                    raise CommandError(f"{child.name} failed to start.{where}")
            if self._stopping or time.monotonic() > give_up:
                raise CommandError("The stack did not get ready.")
            time.sleep(0.02)

    def _publish(self, project: Project) -> None:
        owner = Operator(
            key=hash_key(self._credentials["operator"]), can=["approve", "audit", "admin"]
        )
        operators = project.snapshot.operators | {LOCAL_OPERATOR: owner}
        snapshot = project.to_publish().model_copy(update={"operators": operators})
        asyncio.run(publish(self._settings.nats_url, snapshot))

    def _reload_if_edited(self) -> None:
        now = stamp(sorted({*watched_files(self._settings.folder), *self._project.files}))
        if now == self._seen:
            return
        self._seen = now
        try:
            project = load_project(self._settings.folder)
            self._publish(project)
        except ProjectError as error:
            say(f"{error}\nThe last good configuration stays.")
            return
        except (nats.errors.Error, Unreachable, TimeoutError):
            self._seen = ""  # try again once NATS is back
            return
        self._project = project
        if self._nats and self._nats.configure(project):
            self._signal(signal.SIGHUP, "nats")

    def _write_run_file(self) -> None:
        pids: dict[str, list[int]] = {}
        for child in self._children:
            pids.setdefault(child.name, []).append(child.pid)
        scheme, _, rest = self._settings.nats_url.partition("://")
        nats_url = f"{scheme}://{rest.rpartition('@')[2]}"
        run = {"http": self._http_url, "nats": nats_url, "pids": pids}
        write_private(self._settings.data / RUN_FILE, json.dumps(run, indent=1))

    def _signal(self, number: int, *names: str) -> list[Child]:
        children = [child for child in self._children if child.name in names]
        for child in children:
            child.signal(number)
        return children

    def _stop_children(self) -> None:
        """Those that take calls go first, so that what is under way can finish and be recorded."""
        rest = [name for name in self._copies if name not in ("door", "guard", "executor")]
        for names in (("door", "guard", "executor"), rest, _SERVERS):
            give_up = time.monotonic() + self._settings.grace_seconds + 2
            for child in self._signal(signal.SIGTERM, *names):
                child.join(max(give_up - time.monotonic(), 0))


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
