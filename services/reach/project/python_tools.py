"""Finds the functions in `tools/`. Users' code is imported in a child process, never in ours."""

import importlib
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from reach.contracts import wire
from reach.core.functions import describe, is_registered
from reach.project.files import tool_files
from reach.project.problems import Problem, ProjectError


def find_python_tools(folder: Path) -> list[dict[str, Any]]:
    """One tool entry, with its `name`, for each registered function."""
    files = [str(path.relative_to(folder)) for path in tool_files(folder, ".py")]
    if not files:
        return []
    command = [sys.executable, "-B", "-m", __name__, *files]
    child = subprocess.run(command, cwd=folder, capture_output=True, timeout=60)
    if child.returncode:
        raise ProjectError(Problem("tools", child.stderr.decode().strip().splitlines()[-1]))
    entries: list[dict[str, Any]] = wire.parse(child.stdout)
    return entries


def _describe_files(files: list[str]) -> None:
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    modules = [importlib.import_module(file[:-3].replace("/", ".")) for file in files]
    functions = {f for module in modules for f in vars(module).values() if is_registered(f)}
    with answer:
        answer.write(wire.encode([describe(function) for function in functions]))


if __name__ == "__main__":
    _describe_files(sys.argv[1:])
