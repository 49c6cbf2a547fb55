"""The types of single values. Each has a validator, and a JSON Schema that goes into the chart's schema.

A schema may accept more than its validator, and never less. Its patterns are in Go's syntax, for Helm.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, GetPydanticSchema, ValidationInfo, WithJsonSchema

from syncer.moments import MOMENT, parse_moment
from syncer.spelling import closest
from syncer.yamltext import Retyped

T = TypeVar("T")
_LABEL_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_NAME_LENGTH = r"(?=[^/]{1,253}(?:/|\Z))"
OBJECT_NAME = _NAME_LENGTH + _DNS_NAME
_SPACE = r"[\s\pZ]"
# The daemon reads every scalar as text, but Helm turns `1` into a number and `yes` into a boolean.
_SCALAR = ["string", "number", "boolean"]

# A pattern can match something only if it is a valid name, with each wildcard counted as a letter.
_LETTERS = r"(?:[a-z0-9*?]|\[[^\[\] ]+\])+"
_CLASS_PATTERN = rf"{_LETTERS}(?:(?:-+|\.){_LETTERS})*"
# Kubernetes holds provisioners and annotation keys to the rule for label keys, but in any letter case.
_KEY_PATTERN = rf"(?i:(?:{_CLASS_PATTERN}/)?{_LETTERS}(?:[-_.]+{_LETTERS})*)"
_NAMESPACE = r"[a-z0-9*?]+(?:-+[a-z0-9*?]+)*"
_NAME = rf"{_NAMESPACE}(?:\.{_NAMESPACE})*"
# In the second form, the first * covers the slash.
_TENANT_PATTERN = rf"{_NAMESPACE}/{_NAME}|(?:[a-z0-9?][-a-z0-9?]*)?\*(?:(?:-+|\.)?{_NAME})?"
_LONGEST_PATTERN = 512
_PATTERN_REPAIRS = {
    r"(?<!\\)\.[*+]": "*",  # a regular expression's wildcard
    r"[\\^$(){}]|^\[|\]$": "",
    r"(?<=[-./])$": "*",  # a prefix
}

_UNIT_SPELLINGS = {
    1e-9: "ns",
    1e-6: "us \N{GREEK SMALL LETTER MU}s",
    1e-3: "ms msec msecs millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    7 * 86400: "w wk wks week weeks",
}
_UNITS = {unit: seconds for seconds, units in _UNIT_SPELLINGS.items() for unit in units.split()}
_LONGEST_DURATION = 3650 * 86400
_NUMBER = r"(?:\d{1,12}(?:\.\d{0,12})?|\.\d{1,12})"
_PART = rf"{_NUMBER}\s*(?:{'|'.join(_UNITS)})"
_THEN = r",?(?:\s+(?:and\s+)?)?"
_DURATION = rf"0|{_PART}(?:{_THEN}{_PART})*"  # in lower case
# A capital M, alone or before days or weeks. In 1H30M and 1M30S it can only mean minutes.
_PERHAPS_MONTHS = rf"{_NUMBER}\s*M(?:{_THEN}{_NUMBER}\s*[dDwW].*)?"
_WHY_NO_DURATION = {
    rf"(?:{_PART}{_THEN})*{_NUMBER}": ": a number has no unit",
    rf"{_NUMBER}\s*(?:mo|mth|y).*": ": months and years differ in length, so count the days",
}


class UnknownWord(ValueError):
    def __init__(self, problem: str, word: str) -> None:
        super().__init__(problem)
        self.word = word


def spelled(word: object, allowed: Iterable[str], what: str) -> str:
    """The allowed word that was meant, whatever its letter case."""
    by_case = {choice.lower(): choice for choice in allowed}
    typed = word.strip().lower() if isinstance(word, str) else ""
    if typed in by_case:
        return by_case[typed]
    near = closest(typed[:100], by_case, cutoff=0.7)
    hint = f" (did you mean {by_case[near]}?)" if near else ""
    raise UnknownWord(f"unknown {what} {word!r:.100}{hint}; allowed: {', '.join(by_case.values())}", typed)


def any_case(*words: str) -> str:
    """A schema's pattern for what `spelled` accepts."""
    return "(?i)" + _padded("|".join(words))


def _padded(pattern: str) -> str:
    return f"^{_SPACE}*({pattern}){_SPACE}*$"


def _in_go(pattern: str) -> str:
    """Go has no lookahead, and its \\s is for ASCII alone."""
    return _padded(pattern.replace(_NAME_LENGTH, "").replace(r"\s", _SPACE))


def _checked(check: AfterValidator | BeforeValidator, **schema: Any) -> GetPydanticSchema:
    """An annotation that validates with `check`, and has `schema` as its JSON Schema."""
    return GetPydanticSchema(check.__get_pydantic_core_schema__, lambda *_: dict(schema))


def one_of(literal: object) -> GetPydanticSchema:
    words = get_args(literal)
    check = BeforeValidator(lambda word: spelled(word, words, "value"))
    return _checked(check, type="string", pattern=any_case(*words))


def _known(what: str) -> BeforeValidator:
    """Kinds and sources are defined in higher layers, so `parse` passes their names in the context."""

    def check(word: object, info: ValidationInfo) -> str:
        allowed = (info.context or {}).get(what, ())
        if isinstance(word, str) and len(words := re.findall(r"[^\s,;]+", word[:200])) > 1:
            raise ValueError(f"{word!r:.100} is not one {what} (did you mean [{', '.join(words)}]?)")
        return spelled(word, allowed, what)

    return BeforeValidator(check)


def _matching(pattern: str, allowed: str, types: str | list[str] = _SCALAR) -> GetPydanticSchema:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r:.100} is not {allowed}")
        return text

    return _checked(AfterValidator(check), type=types, pattern=_in_go(pattern))


def _pattern(valid: str, what: str, types: str | list[str] = _SCALAR) -> GetPydanticSchema:
    def check(text: str) -> str:
        if len(text) > _LONGEST_PATTERN:
            raise ValueError(f"the longest pattern has {_LONGEST_PATTERN} characters")
        if re.fullmatch(valid, text, re.ASCII):
            return text
        hint = f" (did you mean {meant}?)" if (meant := _meant_pattern(text, valid)) else ""
        raise ValueError(
            f"{text!r:.100} can never match{hint}: {what}. "
            "An entry is one pattern with * and ?, and not a regular expression"
        )

    return _checked(AfterValidator(check), type=types, pattern=_in_go(valid), maxLength=_LONGEST_PATTERN)


def _meant_pattern(text: str, valid: str) -> str | None:
    """The pattern, or list of patterns, that the writer of `text` probably had in mind."""
    for slip, repair in _PATTERN_REPAIRS.items():
        text = re.sub(slip, repair, text)
    found = []
    for word in re.findall(r"[^\s,;|]+", text):
        guesses = (word, word.lower(), word.lower().replace("_", "-"), f"*/{word.lower()}")
        if not (guess := next((each for each in guesses if re.fullmatch(valid, each, re.ASCII)), None)):
            return None
        found.append(guess)
    return f"[{', '.join(found)}]" if len(found) > 1 else next(iter(found), None)


def _parse_duration(given: object) -> float:
    """In seconds. Raises ValueError."""
    typed = " ".join(given.split()) if isinstance(given, str) else ""
    if re.fullmatch(_PERHAPS_MONTHS, typed):
        raise ValueError(
            f"{given!r:.100} is ambiguous: M may be minutes or months; write one such as 1m or 30d"
        )
    text = typed.casefold()
    if not re.fullmatch(_DURATION, text):
        cause = next((cause for form, cause in _WHY_NO_DURATION.items() if re.fullmatch(form, text)), "")
        raise ValueError(
            f"{given!r:.100} is not a duration{cause}; write one such as 90s, 5m, 1h30m, 7d or 2w"
        )
    parts = re.findall(rf"({_NUMBER})\s*([^\W\d]+)", text)
    if (seconds := sum(float(number) * _UNITS[unit] for number, unit in parts)) > _LONGEST_DURATION:
        raise ValueError("the longest duration is 3650d (87600h)")
    return float(seconds)


ListOf = Annotated[
    tuple[T, ...], BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
]
Text = Annotated[str, WithJsonSchema({"type": _SCALAR})]
Flag = Annotated[
    bool,
    BeforeValidator(lambda given: str(given) if isinstance(given, Retyped) else given),
    WithJsonSchema(
        {
            "type": ["boolean", "string", "integer"],
            "pattern": any_case("true", "false", "yes", "no", "on", "off", "[tfyn01]"),
            "minimum": 0,
            "maximum": 1,
        }
    ),
]
Duration = Annotated[
    float,
    _checked(
        BeforeValidator(_parse_duration),
        type=["string", "integer"],
        pattern="(?i)" + _in_go(_DURATION).replace(r"\d", r"\p{Nd}"),
        minimum=0,
        maximum=0,
        **{"not": {"type": "string", "pattern": _in_go(_PERHAPS_MONTHS)}},
    ),
]
Moment = Annotated[
    float,
    _checked(
        BeforeValidator(lambda text: parse_moment(str(text))),
        type=["string", "integer"],  # to Helm, 20270301 is a number
        pattern="(?i)" + _in_go(MOMENT),
        minimum=1970_01_01,
        maximum=9999_12_31,
    ),
]
KindName = Annotated[str, _known("kind")]
SourceName = Annotated[str, _known("source")]
Contact = Annotated[str, _matching(r"(?s:.{0,200})", "within the limit of 200 characters")]
LabelKey = Annotated[
    str, _matching(rf"(?:{OBJECT_NAME}/)?{_LABEL_NAME}", "a label key, such as tier or example.com/tier")
]
LabelValue = Annotated[
    str, _matching(rf"(?:{_LABEL_NAME})?", "a label value: up to 63 letters, digits, '-', '_' and '.'")
]
_A_CLASS_NAME = "a class name: lower-case letters, digits, '-' and '.'"
ClassName = Annotated[str, _matching(OBJECT_NAME, _A_CLASS_NAME)]
ClassNameOrEmpty = Annotated[str, _matching(rf"(?:{OBJECT_NAME})?", _A_CLASS_NAME)]
ClassPattern = Annotated[
    str,
    _pattern(_CLASS_PATTERN, "a class's name has lower-case letters and digits, joined by '-' and '.'"),
]
_QUALIFIED = "has letters and digits, joined by '-', '_', '.' and at most one '/'"
ProvisionerPattern = Annotated[str, _pattern(_KEY_PATTERN, f"a provisioner's name {_QUALIFIED}")]
KeyPattern = Annotated[str, _pattern(_KEY_PATTERN, f"the key of a label or annotation {_QUALIFIED}")]
TenantPattern = Annotated[
    str,
    _pattern(
        _TENANT_PATTERN,
        "a tenant's id is NAMESPACE/NAME in lower case, such as team-blue/blue",
        "string",
    ),
]
