"""Follows `$ref`s inside a document, and into the files beside it. It never fetches a URL."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from reach.project.documents import parse_data, read_bytes
from reach.project.problems import ProjectError


class Unimportable(Exception):
    """Why one operation can't become a tool."""


class References:
    """Other files must lie below one of `roots`. A document from a URL has no `path`."""

    def __init__(self, document: Any, path: Path | None, roots: tuple[Path, ...]) -> None:
        self._path = path
        self._roots = roots
        self._documents: dict[Path | None, Any] = {path: document}
        # Every other file that was asked for, found or not.
        self.files: list[Path] = []
        # Why each reference that `lenient` met could not be followed.
        self.unresolved: set[str] = set()

    def target(self, reference: str) -> Any:
        file, _, pointer = reference.partition("#")
        value = self._document(file)
        try:
            for step in unquote(pointer).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                value = value[int(key)] if isinstance(value, list) else value[key]
        except (LookupError, TypeError, ValueError):
            raise Unimportable(f"the $ref '{reference}' points to nothing") from None
        if pointer and not pointer.startswith("/"):
            raise Unimportable(f"the $ref '{reference}' is not a JSON pointer")
        return value

    def follow(self, value: Any) -> Any:
        """The value itself, or what it refers to, with any keys beside the `$ref` on top."""
        seen = set()
        while isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
            if reference in seen:
                raise Unimportable(f"the $ref '{reference}' refers only to itself")
            seen.add(reference)
            beside = {key: item for key, item in value.items() if key != "$ref"}
            value = self.target(reference)
            value = value | beside if beside and isinstance(value, dict) else value
        return value

    def lenient(self, value: Any) -> dict[str, Any]:
        """For a schema or an answer, which an operation can do without."""
        try:
            value = self.follow(value)
        except Unimportable as cause:
            self.unresolved.add(str(cause))
            return {}
        return value if isinstance(value, dict) else {}

    def _document(self, file: str) -> Any:
        if not file:
            return self._documents[self._path]
        if "://" in file or self._path is None:
            raise Unimportable(f"the $ref to '{file}' is remote, and is not fetched")
        path = (self._path.parent / unquote(file)).resolve()
        if path not in self._documents:
            if not any(path.is_relative_to(root) for root in self._roots):
                raise Unimportable(f"the $ref to '{file}' leaves the project's folder")
            self.files.append(path)
            try:
                self._documents[path] = _anchored(parse_data(read_bytes(path, file), file), path)
            except ProjectError as error:
                raise Unimportable(str(error).rstrip(".")) from None
        return self._documents[path]


def _anchored(value: Any, file: Path) -> Any:
    """A copy whose references say which file they mean, so that they resolve from anywhere."""
    if isinstance(value, list):
        return [_anchored(item, file) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _anchored(item, file) for key, item in value.items()}
    if isinstance(reference := copy.get("$ref"), str) and "://" not in reference:
        other, _, pointer = reference.partition("#")
        copy["$ref"] = f"{file.parent / other if other else file}#{pointer}"
    return copy
