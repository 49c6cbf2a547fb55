"""Points in time, as people write them in settings and annotations."""

import re
from datetime import UTC, datetime

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"[Tt ]\d\d:\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:\d\d)"
# Narrower than what fromisoformat reads: a time with no offset is ambiguous.
MOMENT = rf"{_DATE}(?:{_TIME})?"


def parse_moment(text: str) -> float:
    """Seconds since the epoch, of a date (its start, UTC) or an RFC 3339 time. Raises ValueError."""
    wrong = f"{text!r:.100} is not a date such as 2027-03-01, or a time such as 2027-03-01T09:00:00Z"
    if not re.fullmatch(MOMENT, text.strip(), re.ASCII):
        raise ValueError(wrong)
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{wrong}: {error}") from None
