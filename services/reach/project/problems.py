"""What is wrong with a project, and where."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_MOST_SHOWN = 50


@dataclass(frozen=True)
class Problem:
    # `file:line`, relative to the project folder.
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"

    @property
    def position(self) -> tuple[str, int]:
        file, _, line = self.place.rpartition(":")
        return (file, int(line)) if line.isdecimal() else (self.place, 0)


class ProjectError(Exception):
    def __init__(self, *problems: Problem, files: Sequence[Path] = ()) -> None:
        # Files outside `tools/` whose change may cure it.
        self.files = files
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: problem.position)
        lines = [str(problem) for problem in self.problems[:_MOST_SHOWN]]
        if len(self.problems) > _MOST_SHOWN:
            lines.append(f"... and {len(self.problems) - _MOST_SHOWN} more.")
        super().__init__("\n".join(lines))
