"""What every command shares: data on standard output, and trouble on standard error."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from reach.contracts import wire
from reach.contracts.codes import ReachError
from reach.project.problems import ProjectError


class CommandError(Exception):
    """Ends a command with this message and exit code 1."""


def run_command(run: Callable[[argparse.Namespace], int], args: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        return run(args)
    except (CommandError, ProjectError, ReachError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        if not error.filename:
            raise
        say(f"{error.filename}: {error.strerror}.")
        return 1


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def log_as(name: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {name}: %(message)s", datefmt="%H:%M:%S", force=True)
    try:
        logging.getLogger("reach").setLevel((os.environ.get("REACH_LOG") or "info").upper())
    except ValueError:
        raise CommandError("REACH_LOG is one of debug, info, warning and error.") from None


def as_json(value: object) -> str:
    return wire.encode(value).decode()


def as_text(value: object) -> str:
    return value if isinstance(value, str) else as_json(value)


def print_json(value: object) -> None:
    print(msgspec.json.format(wire.encode(value)).decode())


def printable(value: object) -> str:
    """One line, with nothing that a terminal would take for a command."""
    text = "" if value is None else str(value)
    return "".join(char if char.isprintable() else " " for char in text)


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="the project folder"
    )


def add_dir(parser: argparse.ArgumentParser) -> None:
    """For a command whose first argument is something else."""
    parser.add_argument("--dir", type=Path, default=Path(), help="the project folder")


def add_identity(parser: argparse.ArgumentParser) -> None:
    for name in ("user", "tenant", "session"):
        parser.add_argument(f"--{name}", f"--{name}-id", dest=f"{name}_id")


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("expected a number from 0 to 65535")
    return int(text)


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, metavar="D", help="the data folder (DIR/.reach)")


def add_agent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--agent", help="which of this folder's agents to be, without REACH_KEY")
