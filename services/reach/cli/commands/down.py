import argparse
import os
import signal
from contextlib import suppress

from reach.cli.stack.files import LOCK_FILE, wait_for_lock
from reach.cli.terminal import CommandError, add_data, add_folder, say
from reach.runtime.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)
    add_data(parser)


def run(args: argparse.Namespace) -> int:
    path = Settings.from_environment(args.folder, args.data).data / LOCK_FILE
    with suppress(FileNotFoundError), path.open() as lock:
        # Only a held lock shows that the number in the file is still the supervisor's.
        if not wait_for_lock(lock, 0):
            with suppress(ProcessLookupError):
                os.kill(int(lock.read()), signal.SIGTERM)
            if not wait_for_lock(lock, 60):
                raise CommandError("The stack did not stop within a minute.")
            say("Stopped.")
            return 0
    say("No stack is running here.")
    return 0
