"""Times on the bus are milliseconds since the epoch."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def seconds_until(moment_ms: int) -> float:
    return moment_ms / 1000 - time.time()
