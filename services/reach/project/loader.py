"""Loads a project folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from reach.contracts.model import Model
from reach.contracts.snapshot import Layer, ProjectSettings, Snapshot
from reach.contracts.tools import ToolEntry
from reach.core.keys import hash_key
from reach.core.layers import build_tool, is_pattern
from reach.core.placeholders import MissingVariable, expand
from reach.project.documents import Document, read_document
from reach.project.environment import read_environment
from reach.project.files import PROJECT_FILE, stamp, tool_files, watched_files
from reach.project.problems import Problem, ProjectError
from reach.project.python_tools import find_python_tools

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Project:
    snapshot: Snapshot
    # The key of each agent and operator, by name. They stay in this process's memory.
    keys: dict[str, str]
    # Every file whose change calls for a reload.
    files: list[Path]


def _checked(model: type[M], value: Any, document: Document, path: Sequence[str] = ()) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problems = (
            Problem(document.place([*path, *fault["loc"]]), f"{fault['loc']}: {fault['msg']}")
            for fault in error.errors()
        )
        raise ProjectError(*problems) from None


def _layers(document: Document) -> list[Layer]:
    layers = []
    for pattern, stated in (document.value.pop("tools", None) or {}).items():
        entry = _checked(ToolEntry, stated, document, ["tools", pattern])
        origins = {field: document.place(["tools", pattern, field]) for field in stated}
        fields = entry.model_dump(exclude_unset=True)
        layers.append(Layer(pattern=pattern, fields=fields, origins=origins))
    return layers


def load_project(folder: Path) -> Project:
    """Raises `ProjectError` with the file, line and cause of each fault."""
    if not (folder / PROJECT_FILE).is_file():
        raise ProjectError(Problem(PROJECT_FILE, f"not found in {folder}; `reach init` writes one"))
    main, *others = (
        read_document(path, str(path.relative_to(folder)))
        for path in (folder / PROJECT_FILE, *tool_files(folder, ".yaml"))
    )
    layers = [layer for document in (main, *others) for layer in _layers(document)]
    settings = _checked(ProjectSettings, main.value, main).model_dump(exclude_unset=True)

    keys, environment = {}, read_environment(folder)
    for section in ("agents", "operators"):
        for name, who in settings.get(section, {}).items():
            if who.get("key"):
                try:
                    keys[name] = expand(who["key"], environment)
                except MissingVariable as error:
                    place = main.place([section, name, "key"])
                    raise ProjectError(Problem(place, str(error))) from None
                who["key"] = hash_key(keys[name])

    implied = {entry.pop("name"): entry for entry in find_python_tools(folder)}
    names = {*implied, *(layer.pattern for layer in layers if not is_pattern(layer.pattern))}
    snapshot = Snapshot(
        **settings,
        tools={name: build_tool(name, implied.get(name, {}), layers) for name in sorted(names)},
        layers=[layer for layer in layers if is_pattern(layer.pattern)],
        code_stamp=stamp(tool_files(folder, ".py")),
        secrets_stamp=stamp([folder / ".env"]),
    )
    return Project(snapshot, keys, watched_files(folder))
