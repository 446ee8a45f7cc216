"""When a digest closes."""

import functools
from datetime import datetime, time, timedelta

from reach._util.clock import MILLISECOND
from reach.model.notification import WEEKDAYS, DigestSchedule
from reach.model.settings import find_zone


@functools.lru_cache(maxsize=1024)
def closing_time(digest: timedelta | DigestSchedule, opened_at: int, timezone: str) -> int:
    """The first closing after `opened_at`, in Unix milliseconds.

    A time that the clocks repeat counts once, at its first occurrence. One that they skip moves
    on by the length of the skip, so 02:30 becomes 03:30.
    """
    if isinstance(digest, timedelta):
        return opened_at + digest // MILLISECOND
    zone, at = find_zone(timezone), time.fromisoformat(digest.at)
    # From the day before, whose closing a skip may have moved past midnight.
    day = datetime.fromtimestamp(opened_at // 1000, zone).date() - timedelta(days=1)
    while True:
        closes_at = int(datetime.combine(day, at, zone).timestamp()) * 1000
        if closes_at > opened_at and WEEKDAYS[day.weekday()] in digest.days:
            return closes_at
        day += timedelta(days=1)
