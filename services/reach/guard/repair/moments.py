"""A day with a time of day, as people write it. A day alone names no moment."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo

from reach.guard.repair.dates import read_day, read_span

_CLOCK = r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d{1,6})?))?)"
_ZONE = r"(?: ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?))?"
_HALF = r"(?P<half>凌晨|早上|上午|下午|晚上)"
_FORMS = [
    re.compile(form)
    for form in (
        rf"(?P<day>.+?)(?: at | |t){_CLOCK}? ?(?P<half>[ap])\.?m\.?{_ZONE}",
        rf"(?P<day>.+?)(?: at | |t|(?<=[天日号])){_CLOCK}{_ZONE}",
        rf"(?P<day>.+?) ?{_HALF} ?{_CLOCK}",
        rf"(?P<day>.+?)(?: ?{_HALF} ?| |(?<=[天日号]))"
        r"(?P<hour>\d\d?)[点點时時](?:(?P<minute>半|\d\d?)分?|整)?",
    )
]
_AFTERNOON = ("p", "下午", "晚上")


def read_moment(text: str, now: datetime, zone: tzinfo | None) -> datetime | None:
    """The one moment that a normalized text can mean. No `zone` is the machine's."""
    if text in ("now", "现在"):
        return now.replace(microsecond=0)
    if (span := read_span(text)) and span[1] in ("minute", "hour"):
        moved = now.astimezone(UTC) + timedelta(**{f"{span[1]}s": span[0]})
        return moved.astimezone(zone).replace(microsecond=0)
    for match in filter(None, (form.fullmatch(text) for form in _FORMS)):
        parts = match.groupdict()
        if (day := read_day(parts["day"], now.date())) and (clock := _clock(parts)):
            return _placed(datetime.combine(day, clock), zone)
    return None


def _clock(parts: dict[str, str]) -> time | None:
    hour, half = int(parts["hour"]), parts.get("half")
    if half in ("a", "p"):
        if not 1 <= hour <= 12:
            return None
        hour %= 12
    elif half and (hour == 12 or (half == "晚上" and hour < 5)):
        return None  # noon or midnight, this day or the next
    elif not half and hour and len(parts["hour"]) == 1 and not parts["day"][-1].isdecimal():
        return None  # in speech, "tomorrow at 3:00" is as likely in the afternoon
    if half in _AFTERNOON and hour < 12:
        hour += 12
    minute = (parts["minute"] or "0").replace("半", "30").zfill(2)
    offset = re.sub("z|utc|gmt", "Z", parts.get("zone") or "")
    try:
        return time.fromisoformat(f"{hour:02}:{minute}:{parts.get('second') or '00'}{offset}")
    except ValueError:
        return None


def _placed(moment: datetime, zone: tzinfo | None) -> datetime | None:
    """None for a time that the change of clocks skips or repeats."""
    if moment.tzinfo:
        return moment
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return datetime.fromtimestamp(first, UTC).astimezone(zone) if first == second else None
