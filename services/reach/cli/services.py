"""Runs services in this process."""

from collections.abc import Callable, Sequence
from importlib import import_module

import uvloop

from reach.cli.terminal import CommandError, log_as
from reach.runtime.lifecycle import StartError, run_services
from reach.runtime.settings import Settings

SERVICES = ("guard", "executor", "summarizer", "prober", "auditor", "door")


def serve(names: Sequence[str], settings: Settings, on_ready: Callable[[], object]) -> None:
    log_as("+".join(names))
    services = {name: import_module(f"reach.{name}.service").start for name in names}
    try:
        uvloop.run(run_services(services, settings, on_ready))
    except StartError as error:
        raise CommandError(str(error)) from None
