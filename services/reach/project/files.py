"""The files that make up a project folder."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from reach.contracts.names import digest

PROJECT_FILE = "reach.yaml"


def tool_files(folder: Path, suffix: str) -> list[Path]:
    return sorted((folder / "tools").rglob(f"[!.]*{suffix}"))


def watched_files(folder: Path) -> list[Path]:
    fixed = [folder / PROJECT_FILE, folder / ".env"]
    return fixed + tool_files(folder, ".yaml") + tool_files(folder, ".py")


def stamp(paths: Iterable[Path]) -> str:
    """Changes whenever one of the files does."""
    marks = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            marks.append((str(path), status.st_mtime_ns, status.st_size))
    return digest(repr(marks).encode())
