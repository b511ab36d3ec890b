"""Reads a YAML file into plain values, and remembers the line of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from reach.project.problems import Problem, ProjectError


@dataclass
class Document:
    name: str
    value: Any
    root: yaml.Node | None

    def place(self, path: Sequence[str | int]) -> str:
        """`file:line` of the deepest part of `path` that the file has."""
        node, line = self.root, 0
        for step in path:
            if isinstance(node, yaml.MappingNode):
                for key, child in node.value:
                    if key.value == step:
                        node, line = child, key.start_mark.line
        return f"{self.name}:{line + 1}"


def read_document(path: Path, name: str) -> Document:
    loader = yaml.CSafeLoader(path.read_bytes())
    try:
        root = loader.get_single_node()
        return Document(name, loader.construct_document(root) if root else {}, root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ProjectError(Problem(f"{name}:{line}", str(error.problem))) from error
