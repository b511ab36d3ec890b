"""What is wrong with a project, and where."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    # `file:line`, relative to the project folder.
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


class ProjectError(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems
