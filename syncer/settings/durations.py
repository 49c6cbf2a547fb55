"""Durations, as people write them. The patterns also go into the chart's schema."""

import re

_SPELLINGS = {
    1e-9: "ns",
    1e-6: "us \N{GREEK SMALL LETTER MU}s",
    1e-3: "ms msec msecs millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    7 * 86400: "w wk wks week weeks",
}
_UNITS = {unit: seconds for seconds, units in _SPELLINGS.items() for unit in units.split()}
_LONGEST = 3650 * 86400
_NUMBER = r"(?:\d{1,12}(?:\.\d{0,12})?|\.\d{1,12})"
_PART = rf"{_NUMBER}\s*(?:{'|'.join(_UNITS)})"
_THEN = r",?(?:\s+(?:and\s+)?)?"
DURATION = rf"0|{_PART}(?:{_THEN}{_PART})*"  # in lower case
# A capital M, alone or before days or weeks. In 1H30M and 1M30S it can only mean minutes.
PERHAPS_MONTHS = rf"{_NUMBER}\s*M(?:{_THEN}{_NUMBER}\s*[dDwW].*)?"

_CAUSES = {
    rf"(?:{_PART}{_THEN})*{_NUMBER}": ": a number has no unit",
    rf"{_NUMBER}\s*(?:mo|mth|y).*": ": months and years differ in length, so count the days",
}


def parse_duration(given: object) -> float:
    """In seconds. Raises ValueError."""
    typed = " ".join(given.split()) if isinstance(given, str) else ""
    if re.fullmatch(PERHAPS_MONTHS, typed):
        raise ValueError(
            f"{given!r:.100} is ambiguous: M may be minutes or months; write one such as 1m or 30d"
        )
    text = typed.casefold()
    if not re.fullmatch(DURATION, text):
        cause = next((cause for form, cause in _CAUSES.items() if re.fullmatch(form, text)), "")
        raise ValueError(
            f"{given!r:.100} is not a duration{cause}; write one such as 90s, 5m, 1h30m, 7d or 2w"
        )
    parts = re.findall(rf"({_NUMBER})\s*([^\W\d]+)", text)
    if (seconds := sum(float(number) * _UNITS[unit] for number, unit in parts)) > _LONGEST:
        raise ValueError("the longest duration is 3650d (87600h)")
    return float(seconds)
