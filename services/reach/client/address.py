"""Finds the gateway: as given, from the environment, or running in the current folder."""

import json
import os
from pathlib import Path
from typing import Any

from reach.contracts.codes import Code, ReachError

RUN_FILE = "run.json"
CREDENTIALS_FILE = "credentials.json"


def data_folder() -> Path:
    return Path(os.environ.get("REACH_DATA", ".reach"))


def _read_local(name: str) -> Any:
    try:
        return json.loads((data_folder() / name).read_bytes())
    except FileNotFoundError:
        raise ReachError(
            Code.UNAVAILABLE,
            "No gateway runs in this folder. Start one with `reach up`, "
            "or set REACH_URL and REACH_KEY.",
        ) from None


def find_url(url: str | None = None) -> str:
    return url or os.environ.get("REACH_URL") or str(_read_local(RUN_FILE)["http"])


def find_operator_key(key: str | None = None) -> str:
    return key or os.environ.get("REACH_KEY") or str(_read_local(CREDENTIALS_FILE)["operator"])


def find_agent_key(key: str | None = None, agent: str | None = None) -> str:
    """In a project folder, the key of the agent named, or of its only one."""
    if key := key or os.environ.get("REACH_KEY"):
        return key
    from reach.project.loader import load_project

    project = load_project(Path.cwd())
    agents = [name for name in project.snapshot.agents if name in project.keys]
    if agent in agents or (agent is None and len(agents) == 1):
        return project.keys[agent or agents[0]]
    raise ReachError(
        Code.UNAUTHENTICATED, f"Name one of the agents ({', '.join(agents)}), or set REACH_KEY."
    )
