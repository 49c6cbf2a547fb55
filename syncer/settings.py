"""The settings file: its shape, and errors that name their place."""

import difflib
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel

from syncer import yamltext

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = re.compile(r"(\d{1,12}(?:\.\d{0,12})?|\.\d{1,12})(ns|us|µs|ms|s|m|h)")
_LONGEST_DURATION = 10 * 8760 * 3600
_LABEL_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
OBJECT_NAME = rf"(?=[^/]{{1,253}}(?:/|\Z)){_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_EXPECTED = {
    "tuple_type": "must be a list, such as [a, b]",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "string_type": "must be text",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "missing": "is required",
    "too_short": "must name at least one; leave it out for the default",
}


class SettingsError(Exception):
    """The text names the file, the key and what is allowed."""


def _spelled(word: object, allowed: Iterable[str], what: str) -> str:
    """The allowed word that was meant, whatever its letter case."""
    by_case = {choice.lower(): choice for choice in allowed}
    typed = word.strip().lower() if isinstance(word, str) else ""
    if typed in by_case:
        return by_case[typed]
    near = difflib.get_close_matches(typed[:100], by_case, n=1, cutoff=0.7)
    hint = f" (did you mean {by_case[near[0]]}?)" if near else ""
    raise ValueError(f"unknown {what} {word!r:.100}{hint}; allowed: {', '.join(by_case.values())}")


def _one_of(literal: object) -> BeforeValidator:
    return BeforeValidator(lambda word: _spelled(word, get_args(literal), "value"))


def _known(what: str) -> BeforeValidator:
    """Kinds and sources are defined in higher layers, so `load` passes their names in the context."""

    def check(word: object, info: ValidationInfo) -> str:
        return _spelled(word, (info.context or {}).get(what, ()), what)

    return BeforeValidator(check)


def _seconds(text: object) -> float:
    compact = "".join(text.lower().split()) if isinstance(text, str) else ""
    if compact != "0" and (not compact or _DURATION_PART.sub("", compact)):
        raise ValueError(f"{text!r:.100} is not a duration; write one such as 90s, 5m, 1h30m or 500ms")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _DURATION_PART.findall(compact))
    if seconds > _LONGEST_DURATION:
        raise ValueError("the longest duration is 87600h")
    return float(seconds)


def _matching(pattern: str, allowed: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r:.100} is not {allowed}")
        return text

    return AfterValidator(check)


Mode = Literal["enforce", "warn", "allow"]
ClaimMode = Literal["warn", "deny"]
Withdrawal = Literal["prompt", "safe"]
Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]
_Kind = Annotated[str, _known("kind")]
_Source = Annotated[str, _known("source")]
_Duration = Annotated[float, BeforeValidator(_seconds)]
_LabelKey = Annotated[
    str, _matching(rf"(?:{OBJECT_NAME}/)?{_LABEL_NAME}", "a label key, such as tier or example.com/tier")
]
_LabelValue = Annotated[
    str, _matching(rf"(?:{_LABEL_NAME})?", "a label value: up to 63 letters, digits, '-', '_' and '.'")
]
_ClassName = Annotated[
    str, _matching(rf"(?:{OBJECT_NAME})?", "a class name: lower-case letters, digits, '-' and '.'")
]
_Unique = AfterValidator(lambda items: tuple(dict.fromkeys(items)))


class _Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys = [_spelled(key, map(to_camel, cls.model_fields), "key") for key in given]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the key {twice[0]} is given twice")
        # A key with nothing after it is an empty section, and means its default.
        return {key: value for key, value in zip(keys, given.values(), strict=True) if value is not None}


class Requirement(_Section):
    key: _LabelKey
    operator: Annotated[Operator, _one_of(Operator)]
    values: tuple[_LabelValue, ...] = ()

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"operator {self.operator} {'takes no' if self.values else 'needs'} values")
        return self


class Selector(_Section):
    match_labels: dict[_LabelKey, _LabelValue] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.match_labels or self.match_expressions)


class Keep(_Section):
    names: tuple[str, ...] = ()
    provisioners: tuple[str, ...] = ()


class PolicySettings(_Section):
    name: str = ""
    tenant_selector: Selector = Selector()
    namespace_selector: Selector = Selector()
    class_selector: Selector = Selector()
    default_class: _ClassName | None = None
    tenant_chooses_default: bool = False
    mode: Annotated[Mode, _one_of(Mode)] | None = None
    keep: Keep = Keep()
    claims: Annotated[ClaimMode, _one_of(ClaimMode)] = "warn"
    withdrawal: Annotated[Withdrawal, _one_of(Withdrawal)] | None = None
    paused: bool = False


class Settings(_Section):
    contact: Annotated[str, _matching(r"(?s).{0,200}", "within the limit of 200 characters")] = ""
    sources: Annotated[tuple[_Source, ...], Field(min_length=1), _Unique] = ("secret", "virtualcluster")
    kinds: Annotated[tuple[_Kind, ...], Field(min_length=1), _Unique] = ("StorageClass",)
    mode: Annotated[Mode, _one_of(Mode)] = "enforce"
    grace_period: _Duration = 300.0
    withdraw_delay: _Duration = 30.0
    withdrawal: Annotated[Withdrawal, _one_of(Withdrawal)] = "prompt"
    stall_after: _Duration = 120.0
    drop_metadata: tuple[str, ...] = ()
    policies: tuple[PolicySettings, ...] = ()

    @model_validator(mode="after")
    def _policy_names_differ(self) -> Self:
        seen = set()
        for index, policy in enumerate(self.policies):
            if policy.name and policy.name in seen:
                raise ValueError(f"policies[{index}].name: {policy.name!r} is the name of an earlier policy")
            seen.add(policy.name)
        return self


def load(path: Path, kinds: Collection[str], sources: Collection[str]) -> Settings:
    names = {"kind": kinds, "source": sources}
    try:
        with path.open("rb") as file:
            document = yamltext.load(file.read(yamltext.MAX_BYTES + 1))
        return Settings.model_validate({} if document is None else document, context=names)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except yamltext.BadYaml as error:
        raise SettingsError(f"{path}: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        place = "".join(steps).lstrip(".").replace(".[key]", "")
        problem = _EXPECTED.get(first["type"]) or first["msg"].removeprefix("Value error, ")
        raise SettingsError(": ".join(filter(None, (str(path), place, problem)))) from None
