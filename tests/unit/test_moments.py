from datetime import datetime

import pytest

from syncer.moments import parse_moment
from tests.unit.spellings import BAD_MOMENTS, MOMENTS

IMPOSSIBLE = {
    "2027-02-30": "day",
    "2027-25-01": "month",
    "01052027": "month",
    "2027-01-05T25:00Z": "hour",
    "Monday, January 5, 2027": "Tuesday",
    "9999-12-31T23:59:59-10:00": "out of range",
}


@pytest.mark.parametrize(("text", "same"), MOMENTS.items())
def test_a_date_is_its_start_in_utc_and_a_time_has_its_own_offset(text, same):
    assert parse_moment(text) == datetime.fromisoformat(same).timestamp()


@pytest.mark.parametrize(("text", "cause"), {**BAD_MOMENTS, **IMPOSSIBLE}.items())
def test_anything_else_is_refused_with_the_cause_and_an_example(text, cause):
    with pytest.raises(ValueError, match="such as 2027-03-01") as error:
        parse_moment(text)
    assert cause in str(error.value)
