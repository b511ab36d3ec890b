"""Writes project folders for tests of the loader."""

from textwrap import dedent

import pytest

from reach.project.loader import load_project
from reach.project.problems import ProjectError


def write_project(folder, main, files=None):
    for name, text in {"reach.yaml": main, **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(dedent(text).removeprefix("\n").encode())
    return folder


def load(folder, main, files=None):
    return load_project(write_project(folder, main, files))


def problems(folder, main, files=None):
    with pytest.raises(ProjectError) as caught:
        load(folder, main, files)
    return [str(problem) for problem in caught.value.problems]
