import datetime

import reach


@reach.register(effect="read")
def days_between(start: datetime.date, end: datetime.date) -> dict[str, int]:
    """Counts the days from one date to another.

    Use it for ages, deadlines and delays, but not for working days. The count is negative
    if `end` comes before `start`.
    """
    return {"days": (end - start).days}
