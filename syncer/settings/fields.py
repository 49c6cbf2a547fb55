"""The types of single values. Each has a validator, and a JSON Schema that goes into the chart's schema.

A schema may accept more than its validator, and never less. Its patterns are in Go's syntax, for Helm.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, GetPydanticSchema, ValidationInfo, WithJsonSchema

from syncer.moments import MOMENT, parse_moment
from syncer.settings import patterns
from syncer.settings.durations import DURATION, PERHAPS_MONTHS, parse_duration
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
        if len(text) > patterns.LONGEST_PATTERN:
            raise ValueError(f"the longest pattern has {patterns.LONGEST_PATTERN} characters")
        if re.fullmatch(valid, text, re.ASCII):
            return text
        hint = f" (did you mean {meant}?)" if (meant := patterns.meant(text, valid)) else ""
        raise ValueError(
            f"{text!r:.100} can never match{hint}: {what}. "
            "An entry is one pattern with * and ?, and not a regular expression"
        )

    return _checked(
        AfterValidator(check), type=types, pattern=_in_go(valid), maxLength=patterns.LONGEST_PATTERN
    )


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
        BeforeValidator(parse_duration),
        type=["string", "integer"],
        pattern="(?i)" + _in_go(DURATION).replace(r"\d", r"\p{Nd}"),
        minimum=0,
        maximum=0,
        **{"not": {"type": "string", "pattern": _in_go(PERHAPS_MONTHS)}},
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
    _pattern(
        patterns.CLASS_PATTERN, "a class's name has lower-case letters and digits, joined by '-' and '.'"
    ),
]
_QUALIFIED = "has letters and digits, joined by '-', '_', '.' and at most one '/'"
ProvisionerPattern = Annotated[str, _pattern(patterns.KEY_PATTERN, f"a provisioner's name {_QUALIFIED}")]
KeyPattern = Annotated[str, _pattern(patterns.KEY_PATTERN, f"the key of a label or annotation {_QUALIFIED}")]
TenantPattern = Annotated[
    str,
    _pattern(
        patterns.TENANT_PATTERN,
        "a tenant's id is NAMESPACE/NAME in lower case, such as team-blue/blue",
        "string",
    ),
]
