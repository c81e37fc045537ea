"""Parse dates as people and spreadsheets write them."""

import contextlib
import functools
import re
from datetime import UTC, datetime

import numpy as np

_CLOCK = re.compile(r"(?:[ T]|$)(?=[0-9]{1,2}:|$)")
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_DAYS = {False: ("%m %d %Y", "%m %d %y"), True: ("%d %m %Y", "%d %m %y")}
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S UTC")
_MIDNIGHT = datetime(1900, 1, 1, tzinfo=UTC).timestamp()  # strptime puts a clock on this day


def as_seconds(text: str, day_first: bool) -> float:
    """Convert a date to Unix time, or give NaN. The default zone is UTC.

    ``day_first`` says how 01/02/2024 is read. It has no effect on ISO 8601, or on a month's name.
    """
    with contextlib.suppress(ValueError):
        parsed = datetime.fromisoformat(text)
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    day, clock = _CLOCK.split(text, maxsplit=1)
    day = re.sub(r"[-/., ]+", " ", day).strip()
    since_midnight = _parsed(clock, _CLOCKS) - _MIDNIGHT if clock else 0.0
    return _parsed(day, _DAYS[day_first] + _PLAIN_DAYS) + since_midnight


@functools.lru_cache(2**17)  # a log has few days, and a day has 86,400 seconds
def _parsed(text: str, formats: tuple[str, ...]) -> float:
    for form in formats:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, form).replace(tzinfo=UTC).timestamp()
    return np.nan
