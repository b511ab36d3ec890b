"""Starts `reach up` as a process of its own, and waits until it serves calls."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from reach.cli.terminal import CommandError
from reach.client.address import RUN_FILE
from reach.runtime.settings import DEFAULT_DATA


@contextmanager
def scratch_stack(folder: Path, *options: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """A stack on a free port for as long as the block lasts: its process id and its `run.json`."""
    command = [sys.executable, "-m", "reach", "up", str(folder), "--port", "0", *options]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            yield process.pid, wait_until_ready(process, folder / DEFAULT_DATA)
        finally:
            process.terminate()


def wait_until_ready(process: subprocess.Popen[bytes], data: Path) -> dict[str, Any]:
    while process.poll() is None:
        with suppress(FileNotFoundError):
            return dict(json.loads((data / RUN_FILE).read_bytes()))
        time.sleep(0.02)
    raise CommandError("The stack did not start.")
