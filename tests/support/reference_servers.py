"""The protocol's reference servers, installed once into the user's cache."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EVERYTHING = "@modelcontextprotocol/server-everything@2026.8.31"
GIT = "mcp-server-git==2026.10.19"


def _installed(package, *commands):
    folder = Path.home() / ".cache" / "reach-tests" / package.rpartition("/")[2]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "installed").open("a+") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        if not Path(mark.name).stat().st_size:
            for command in commands:
                subprocess.run(command, cwd=folder, check=True)
            mark.write(package)
    return folder


def everything_command():
    if not shutil.which("npm"):
        pytest.skip("npm is not installed; .ci/run installs it")
    folder = _installed(EVERYTHING, ["npm", "install", "--silent", "--prefix", ".", EVERYTHING])
    return [str(folder / "node_modules/.bin/mcp-server-everything"), "stdio"]


def git_command():
    """In an environment of its own, as it may need another release of the SDK."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    create = [*uv, "venv", "--clear", "--python", sys.executable, "venv"]
    folder = _installed(GIT, create, [*uv, "pip", "install", "--python", "venv", GIT])
    return [str(folder / "venv/bin/mcp-server-git")]
