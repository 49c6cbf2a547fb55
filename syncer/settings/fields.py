"""The types of single values. Each has a validator, and a JSON Schema that goes into the chart's schema.

A schema may accept more than its validator, and never less. Its patterns are in Go's syntax, for Helm.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BeforeValidator, GetPydanticSchema, ValidationInfo, WithJsonSchema

from syncer.moments import MOMENT, parse_moment
from syncer.spelling import closest

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_DURATION_PART = re.compile(rf"(\d{{1,12}}(?:\.\d{{0,12}})?|\.\d{{1,12}})({'|'.join(_UNITS)})")
_LONGEST_DURATION = 3650 * 86400
_LABEL_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_NAME_LENGTH = r"(?=[^/]{1,253}(?:/|\Z))"
OBJECT_NAME = _NAME_LENGTH + _DNS_NAME
_SPACE = r"[\s\pZ]"
_ID_PART = r"[-a-z0-9.*?]"
# The daemon reads every scalar as text, but Helm turns `1` into a number and `yes` into a boolean.
_SCALAR = ["string", "number", "boolean"]


def spelled(word: object, allowed: Iterable[str], what: str) -> str:
    """The allowed word that was meant, whatever its letter case."""
    by_case = {choice.lower(): choice for choice in allowed}
    typed = word.strip().lower() if isinstance(word, str) else ""
    if typed in by_case:
        return by_case[typed]
    near = closest(typed[:100], by_case, cutoff=0.7)
    hint = f" (did you mean {by_case[near]}?)" if near else ""
    raise ValueError(f"unknown {what} {word!r:.100}{hint}; allowed: {', '.join(by_case.values())}")


def any_case(*words: str) -> str:
    """A schema's pattern for what `spelled` accepts."""
    return "(?i)" + _padded("|".join(words))


def _padded(pattern: str) -> str:
    return f"^{_SPACE}*({pattern}){_SPACE}*$"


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
        return spelled(word, (info.context or {}).get(what, ()), what)

    return BeforeValidator(check)


def _matching(pattern: str, allowed: str, types: str | list[str] = _SCALAR) -> GetPydanticSchema:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r:.100} is not {allowed}")
        return text

    in_go = pattern.replace(_NAME_LENGTH, "")  # Go has no lookahead
    return _checked(AfterValidator(check), type=types, pattern=_padded(in_go))


def _seconds(text: object) -> float:
    compact = "".join(text.lower().split()) if isinstance(text, str) else ""
    if compact != "0" and (not compact or _DURATION_PART.sub("", compact)):
        raise ValueError(f"{text!r:.100} is not a duration; write one such as 90s, 5m, 1h30m, 7d or 500ms")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _DURATION_PART.findall(compact))
    if seconds > _LONGEST_DURATION:
        raise ValueError("the longest duration is 3650d (87600h)")
    return float(seconds)


# `_seconds` drops every space, even one inside a unit.
_DURATION = "(?i)" + _padded(rf"0|([\pN.][\pN.\s\pZ]*([nuµm]{_SPACE}*s|[smhd]){_SPACE}*)+")

Text = Annotated[str, WithJsonSchema({"type": _SCALAR})]
Flag = Annotated[
    bool,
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
    _checked(BeforeValidator(_seconds), type=["string", "integer"], pattern=_DURATION, minimum=0, maximum=0),
]
Moment = Annotated[
    float,
    _checked(BeforeValidator(lambda text: parse_moment(str(text))), type="string", pattern=_padded(MOMENT)),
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
TenantPattern = Annotated[
    str,
    _matching(
        rf"{_ID_PART}{{0,253}}[/*]{_ID_PART}{{0,253}}",
        "a tenant's id or a pattern of ids, in lower case, such as team-blue/blue or team-blue/*",
        "string",
    ),
]
