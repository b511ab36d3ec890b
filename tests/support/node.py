"""Node.js with the packages of tests/node, installed once into the user's cache."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "node"
_OLDEST = 22


def _major(node):
    return int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"]))


@cache
def _installed():
    """The folder with node_modules, and a PATH on which Node is new enough."""
    manifest = (SCRIPTS / "package.json").read_bytes()
    home = Path.home() / ".cache" / "agent-reach-tests" / hashlib.sha256(manifest).hexdigest()[:12]
    home.mkdir(parents=True, exist_ok=True)
    env = {"PATH": f"{home}/node/bin{os.pathsep}{os.environ['PATH']}"}
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        node = shutil.which("node", path=env["PATH"])
        if not node or _major(node) < _OLDEST:
            if not shutil.which("micromamba"):
                pytest.skip(f"needs Node.js {_OLDEST} or later, or micromamba to install it")
            create = ["micromamba", "create", "-qy", "-p", home / "node", "-c", "conda-forge"]
            subprocess.run([*create, f"nodejs>={_OLDEST}"], check=True)
        if not (home / "installed").exists():
            (home / "package.json").write_bytes(manifest)
            install = ["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"]
            subprocess.run(install, cwd=home, env=os.environ | env, check=True)
            (home / "installed").touch()
    return home, env


async def node(*arguments, script=None, env=None):
    """Runs Node to its end, where it finds the packages. `script` is a module's path."""
    home, path = await asyncio.to_thread(_installed)
    source = ["--input-type=module", "--eval", script.read_text()] if script else []
    return await asyncio.to_thread(
        subprocess.run,
        ["node", *source, *arguments],
        cwd=home,
        env=os.environ | path | (env or {}),
        capture_output=True,
        text=True,
    )
