"""Points in time, as people write them in settings and annotations.

The patterns are for text in lower case. They also go into the chart's schema, so Go must understand them.
"""

import re
from datetime import UTC, date, datetime, time

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH = "(?:sept|" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + ")"
_WEEKDAY = "(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _WEEKDAYS) + ")"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_GAP = r"(?:[-/.,]|[.,]?\s+)"
_PAST_12 = r"(?:1[3-9]|[23]\d)"
_EQUAL = "|".join(f"0?{number}[-/.]0?{number}" for number in range(1, 13))
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}",
    rf"(?:{_DAY}{_GAP}(?:of\s)?{_MONTH}|{_MONTH}{_GAP}{_DAY}){_GAP}\d{{4}}",
    rf"\d{{4}}{_GAP}{_MONTH}{_GAP}{_DAY}",
    # Numbers with the year last, where it is plain which is the day.
    rf"(?:{_PAST_12}[-/.]\d\d?|\d\d?[-/.]{_PAST_12}|{_EQUAL})[-/.]\d{{4}}",
)
_DATE = rf"(?:({_WEEKDAY}),?\s+)?({'|'.join(_DATES)})"
_CLOCK = r"(?:t|,?\s+)(\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?)"
_ZONE = r"\s*(?:z|utc|gmt|([+-])(\d\d?)(?::?([0-5]\d))?(?:\sutc)?)"
MOMENT = f"{_DATE}(?:{_CLOCK}{_ZONE})?"

_AMBIGUOUS = {
    _DATE + _CLOCK: "it has no time zone; add Z for UTC, or an offset",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}\b.*": "either the day or the month may come first; begin with the year",
    r"\d\d?[-/.]\d\d?[-/.]\d\d\b.*": "begin with the year, in four digits",
}


def parse_moment(text: str) -> float:
    """Seconds since the epoch, of a date (its start, UTC) or a time with its zone. Raises ValueError."""
    wrong = f"{text!r:.100} is not a date such as 2027-03-01, or a time such as 2027-03-01T09:00:00Z"
    typed = " ".join(text.lower().split())
    if not (found := re.fullmatch(MOMENT, typed, re.ASCII)):
        causes = (f": {cause}" for form, cause in _AMBIGUOUS.items() if re.fullmatch(form, typed))
        raise ValueError(wrong + next(causes, ""))
    weekday, day, hour, past_hour, sign, zone_hours, zone_minutes = found.groups("")
    clock = f"{hour:0>2}:{past_hour:0>2}{sign or '+'}{zone_hours:0>2}:{zone_minutes:0>2}"
    try:
        moment = datetime.combine(_date(day), time.fromisoformat(clock))
        seconds = moment.astimezone(UTC).timestamp()
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{wrong}: {error}") from None
    if not (actual := _WEEKDAYS[moment.weekday()]).startswith(weekday):
        raise ValueError(f"{wrong}: that day is a {actual.title()}")
    return seconds


def timestamp(seconds: float) -> str:
    """As Kubernetes writes a time."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _date(text: str) -> date:
    """`text` matches one of `_DATES`."""
    if text.isdigit():
        return date.fromisoformat(text)
    numbers = re.findall(r"\d+", text)
    year = max(numbers, key=len)
    others = [int(number) for number in numbers if number != year]
    if named := [index for index, name in enumerate(_MONTHS, 1) if name[:3] in text]:
        return date(int(year), named[0], others[0])
    month, day = others if numbers[0] == year else sorted(others)
    return date(int(year), month, day)
