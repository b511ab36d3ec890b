"""Loads a project that is to replace a cluster's."""

from pathlib import Path

from reach.project.loader import Project, load_project
from reach.project.problems import ProjectError


def load_whole_project(folder: Path) -> Project:
    """A key that is not set here would lock its owner out, and broken code would drop its tools.

    Connectors' secrets may be missing: only the executors of their pools need them.
    """
    project = load_project(folder)
    elsewhere = {project.unset[name] for name in project.needed_variables & project.unset.keys()}
    if faults := [fault for fault in project.faults if fault not in elsewhere]:
        raise ProjectError(*faults)
    return project
