import pytest

from syncer.moments import parse_moment

MARCH_FIRST = 1803859200


@pytest.mark.parametrize(
    ("text", "later"),
    [
        ("2027-03-01", 0),
        (" 2027-03-01\n", 0),
        ("2027-03-01T00:00:01.5Z", 1.5),
        ("2027-03-01t00:01:00z", 60),
        ("2027-03-01 02:00:00+01:00", 3600),
    ],
)
def test_a_date_is_its_start_in_utc_and_a_time_has_its_own_offset(text, later):
    assert parse_moment(text) == MARCH_FIRST + later


@pytest.mark.parametrize(
    "text",
    ["", "soon", "01/03/2027", "20270301", "2027-02-30", "2027-03-01T09:00:00", "9999-12-31T23:59:59-10:00"],
)
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="such as 2027-03-01"):
        parse_moment(text)
