"""Watching processes that a test's tools started."""

import psutil


def is_gone(pid):
    """A zombie counts, since a container may have no process that reaps it."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
