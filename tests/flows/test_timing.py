"""Cron lines mean what Prefect's scheduler makes of them."""

import pytest

from mngs_core.catalog import Schedule
from mngs_flows.timing import cron_times, max_age_s

DAY_S = 86_400


def test_the_forms_that_the_docs_give():
    last, first, either = (
        cron_times(Schedule(cron=cron), 24) for cron in ("0 3 * * L5", "0 3 * * 5#1", "0 3 1 * 5")
    )
    assert all(one.weekday() == 4 and one.day > 21 for one in last)
    assert all(one.weekday() == 4 and one.day <= 7 for one in first)
    assert {(one.day == 1, one.weekday() == 4) for one in either} >= {(True, False), (False, True)}


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"interval": "6h"}, DAY_S / 2),
        ({"interval": 3}, 900),
        ({"cron": "0 3 * * 1-5"}, 6 * DAY_S),
        ({"cron": "0 0 29 2 *"}, 2 * 1461 * DAY_S),
    ],
)
def test_an_index_is_stale_after_twice_the_longest_gap(schedule, expected):
    assert max_age_s(Schedule(**schedule)) == expected
