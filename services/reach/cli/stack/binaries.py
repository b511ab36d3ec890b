"""Finds nats-server and redis-server."""

import os
import shutil

from reach.cli.terminal import CommandError


def find_server(name: str) -> str:
    found = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if found is None:
        raise CommandError(f"{name} is not installed. Run: sudo apt-get install {name}")
    return found
