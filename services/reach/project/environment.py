"""The values behind `${NAME}`."""

import os
from pathlib import Path

from dotenv import dotenv_values


def read_environment(folder: Path) -> dict[str, str]:
    """The project's `.env`, under the process's own environment."""
    written = dotenv_values(folder / ".env", encoding="utf-8-sig", interpolate=False)
    return {name: value for name, value in written.items() if value} | dict(os.environ)
