"""Tasks from board.json, commits from the git repository in repo/, and reports in reports/."""

import json
import re
import subprocess
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import reach

HERE = Path(__file__).parents[1]


@reach.register(effect="read")
def closed_tasks(days: int = 7) -> list[dict[str, Any]]:
    """Lists the tasks that were closed in the last `days` days.

    Use it to see what a team has finished. Each task has an id, a title and the day it was closed.
    """
    since = date.today() - timedelta(days=days)
    tasks = json.loads((HERE / "board.json").read_bytes())
    return [task for task in tasks if task["closed"] and date.fromisoformat(task["closed"]) > since]


@reach.register(effect="read")
def commits_for(task: str) -> list[dict[str, str]]:
    """Lists the commits whose subject names a task, newest first.

    Use it with an id from closed_tasks, such as T-101. The list is empty if no commit names it.
    """
    command = ["git", "-C", f"{HERE}/repo", "log", "--format=%h %s", "-F", f"--grep={task}"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    commits = [line.split(" ", 1) for line in lines if re.search(rf"\b{re.escape(task)}\b", line)]
    return [{"hash": short, "subject": subject} for short, subject in commits]


@reach.register(effect="write")
def write_report(name: str, text: str) -> dict[str, str]:
    """Saves a Markdown report as reports/NAME.md, and returns its path.

    It replaces a report of the same name. A name has only letters, digits, _ and -.
    """
    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError("A report's name has only letters, digits, _ and -.")
    path = HERE / "reports" / f"{name}.md"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return {"path": str(path.relative_to(HERE))}
