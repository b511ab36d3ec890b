"""Finds the project's Python tools. Users' code is imported in child processes, never in ours."""

import subprocess
import sys
import time
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from reach.contracts import wire
from reach.project import python_reader
from reach.project.files import stamp, tool_files
from reach.project.problems import Problem, ProjectError
from reach.project.python_reader import Function, Reading
from reach.project.user_code import split_path, user_environment


@dataclass
class PythonTools:
    # Every function that is registered or named as a handler, by its dotted path.
    functions: dict[str, Function] = field(default_factory=dict)
    # The dotted path of each registered function, by its tool's name.
    registered: dict[str, str] = field(default_factory=dict)
    # A fault costs only the tools of its own file.
    faults: list[Problem] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)


class _Remembered(NamedTuple):
    reading: Reading
    files: list[Path]
    mark: tuple[str, list[str]]


# Spares an edit elsewhere the imports, and lets a module that breaks keep its last good tools.
_remembered: dict[tuple[Path, str], _Remembered] = {}


def find_python_tools(
    folder: Path, handlers: Iterable[str], modules: Iterable[str], key_hashes: Container[str | None]
) -> PythonTools:
    """Reads every file below `tools/`, the modules of `handlers`, and `modules`."""
    files = {
        ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): path
        for path in tool_files(folder, ".py")
    }
    wanted: dict[str, list[str]] = {module: [] for module in (*files, *modules)}
    for module, attribute in map(split_path, sorted(set(handlers))):
        wanted.setdefault(module, []).append(attribute)
    stale = {module: names for module, names in wanted.items() if _is_stale(folder, module, names)}
    started = time.time()
    for module, reading in _read(folder, stale, key_hashes).items():
        _remember(folder, module, reading, stale[module], started)

    found, places = PythonTools(), set()
    for module in wanted:
        reading, sources, _ = _remembered[folder, module]
        found.files.update(sources)
        own_file = str(files.get(module, _source(folder, module)).relative_to(folder))
        found.faults += [Problem(place or own_file, cause) for place, cause in reading.faults]
        found.functions |= {f"{module}.{name}": one for name, one in reading.functions.items()}
    # A function that several modules import runs in the one that defines it.
    for path, function in sorted(found.functions.items(), key=_is_imported):
        if function.stated is None or (function.place, function.stated["name"]) in places:
            continue
        places.add((function.place, name := function.stated["name"]))
        if (first := found.registered.setdefault(name, path)) != path:
            cause = f"the tool '{name}' is already defined at {found.functions[first].place}"
            found.faults.append(Problem(function.place, cause))
    return found


def _is_imported(entry: tuple[str, Function]) -> bool:
    path, function = entry
    return not function.place.startswith(split_path(path)[0].replace(".", "/") + ".py:")


def _source(folder: Path, module: str) -> Path:
    return folder / f"{module.replace('.', '/')}.py"


def _is_stale(folder: Path, module: str, handlers: list[str]) -> bool:
    known = _remembered.get((folder, module))
    return known is None or known.mark != (stamp(known.files), handlers)


def _remember(
    folder: Path, module: str, reading: Reading, handlers: list[str], started: float
) -> None:
    files = {folder / ".env", _source(folder, module), *map(Path, reading.files)}
    if not reading.imported:
        if places := [place for place, _ in reading.faults if place]:
            # Any of these may be what mends it.
            files |= {folder / place.rpartition(":")[0] for place in places}
            files |= {folder / "tools", *tool_files(folder, ".py")}
        if before := _remembered.get((folder, module)):
            reading.functions = before.reading.functions
            files.update(before.files)
    is_current = all(file.stat().st_mtime < started for file in files if file.exists())
    mark = stamp(sorted(files)) if is_current else "edited while it was read"
    _remembered[folder, module] = _Remembered(reading, sorted(files), (mark, handlers))


def _read(
    folder: Path, wanted: dict[str, list[str]], key_hashes: Container[str | None]
) -> dict[str, Reading]:
    if not wanted:
        return {}
    child = subprocess.run(
        [sys.executable, "-P", "-m", python_reader.__name__],
        input=wire.encode(wanted),
        stdout=subprocess.PIPE,
        cwd=folder,
        env=user_environment(folder, key_hashes),
    )
    if child.returncode:
        raise ProjectError(Problem("tools", f"reading them ended with status {child.returncode}"))
    return wire.decode(child.stdout, dict[str, Reading])
