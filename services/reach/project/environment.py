"""The values behind `${NAME}`."""

import io
import json
import os
from contextlib import suppress
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from reach.project.documents import read_bytes
from reach.project.files import ENV_FILE, data_folder, stamp, write_private
from reach.project.problems import Problem, ProjectError

_LITERALS_FILE = "secrets.json"


def read_environment(folder: Path) -> dict[str, str]:
    """The project's `.env` under the process's own environment, and the lifted secrets.

    It never fails: a broken `.env` is the loader's to report.
    """
    written = {}
    with suppress(ProjectError):
        written = {line.key: line.value for line in env_lines(folder) if line.key and line.value}
    given = {name: value for name, value in os.environ.items() if value}
    return written | given | _kept_literals(folder)


def env_lines(folder: Path) -> list[Binding]:
    if not (folder / ENV_FILE).exists():
        return []
    data = read_bytes(folder / ENV_FILE, ENV_FILE)
    try:
        return list(parse_stream(io.StringIO(data.decode("utf-8-sig"), newline=None)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ProjectError(Problem(f"{ENV_FILE}:{line}", "Save the file as UTF-8 text.")) from None


def check_env_file(folder: Path) -> None:
    """No message quotes a line, which may hold a secret."""
    problems = []
    for line in env_lines(folder):
        if line.error:
            text = line.original.string
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            problems.append(Problem(f"{ENV_FILE}:{number}", "Expected NAME=value, quotes closed."))
    if problems:
        raise ProjectError(*problems)


def keep_literals(folder: Path, literals: dict[str, str]) -> str:
    """Stores the secrets that the loader lifted out of the YAML, for the workers to read.

    Returns a stamp that changes with them and with `.env`, and reveals nothing of either.
    """
    path = data_folder(folder) / _LITERALS_FILE
    if literals != _kept_literals(folder):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(path, json.dumps({"format": 1, "values": literals}))
    return stamp([folder / ENV_FILE, path])


def _kept_literals(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((data_folder(folder) / _LITERALS_FILE).read_bytes())["values"])
    except (FileNotFoundError, PermissionError):
        return {}
