"""Schedules as Prefect reads them. Cron dialects differ, so no other parser is asked."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from prefect import schedules
from prefect.server.schemas.schedules import CronSchedule
from prefect.utilities.asyncutils import run_coro_as_sync

from mngs_core.catalog import Schedule
from mngs_core.errors import UsageError

# Enough runs to meet the longest gap of a schedule such as "every 15 minutes on working days".
RUNS_AHEAD = 1000
# Long enough for 29 February to come twice.
LOOK_AHEAD = timedelta(days=13 * 366)
# A run takes a while to start and to finish, however short the interval is.
MIN_STALE_S = 900


def as_prefect(when: Schedule) -> schedules.Schedule:
    zone = when.timezone or "UTC"
    if when.interval is None:
        return schedules.Cron(str(when.cron), timezone=zone)
    # Counted from a fixed Monday midnight, so that a restart does not put the next run off.
    monday = datetime(2024, 1, 1, tzinfo=ZoneInfo(zone))
    return schedules.Interval(when.interval, anchor_date=monday, timezone=zone)


def cron_times(when: Schedule, count: int) -> list[datetime]:
    """Return the next times of a cron schedule, or raise `UsageError` if it would never run."""
    try:
        schedule = CronSchedule(cron=str(when.cron), timezone=when.timezone or "UTC")
        now = datetime.now(UTC)
        return list(run_coro_as_sync(schedule.get_dates(count, now, now + LOOK_AHEAD)) or ())
    except ValueError:
        raise UsageError(
            f"Prefect finds no time in the cron line {when.cron!r}: check each field's range, and "
            "write the last Friday as L5 and the first as 5#1"
        ) from None


def max_age_s(when: Schedule) -> float:
    """Return the age at which an index is stale: twice the schedule's longest gap."""
    if when.interval:
        longest = when.interval
    else:
        longest = max(after - before for before, after in pairwise(cron_times(when, RUNS_AHEAD)))
    return max(2 * longest.total_seconds(), MIN_STALE_S)
