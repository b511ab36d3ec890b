import pkgutil
import subprocess
import sys
from importlib.metadata import version

from reach.cli import commands
from reach.cli.main import COMMANDS


def test_every_command_is_offered():
    modules = pkgutil.iter_modules(commands.__path__)
    assert {module.name.replace("_", "-") for module in modules} == set(COMMANDS)


def test_the_help_loads_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "reach", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "reach.cli.main" in loaded
    assert not loaded & {"asyncio", "msgspec", "pydantic", "aiohttp", "nats"}


def test_the_version_is_the_packages():
    done = subprocess.run([sys.executable, "-m", "reach", "--version"], capture_output=True)
    assert done.stdout.decode() == f"reach {version('agent-reach')}\n"
