"""The shape of the settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from syncer.settings.fields import (
    ClassName,
    ClassNameOrEmpty,
    ClassPattern,
    Contact,
    Duration,
    Flag,
    KeyPattern,
    KindName,
    LabelKey,
    LabelValue,
    ListOf,
    Moment,
    ProvisionerPattern,
    SourceName,
    TenantPattern,
    Text,
    one_of,
    spelled,
)

Mode = Literal["enforce", "warn", "allow"]
ClaimMode = Literal["warn", "deny", "enforce"]
Withdrawal = Literal["prompt", "safe"]
PassThrough = Literal["none", "kubevirt", "harvester"]
Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]
_Mode = Annotated[Mode, one_of(Mode)]
_Withdrawal = Annotated[Withdrawal, one_of(Withdrawal)]
_Unique = AfterValidator(lambda items: tuple(dict.fromkeys(items)))


class _Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if not isinstance(given, dict):
            raise ValueError(f"must be a mapping of keys to values; allowed: {', '.join(known)}")
        keys = [spelled(key, known, "key") for key in given]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the key {twice[0]} is given twice")
        # A key with nothing after it is an empty section, and means its default.
        return {key: value for key, value in zip(keys, given.values(), strict=True) if value is not None}


class Requirement(_Section):
    key: LabelKey
    operator: Annotated[Operator, one_of(Operator)]
    values: ListOf[LabelValue] = ()

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"operator {self.operator} {'takes no' if self.values else 'needs'} values")
        return self


class Selector(_Section):
    match_labels: dict[LabelKey, LabelValue] = {}
    match_expressions: ListOf[Requirement] = ()

    def __bool__(self) -> bool:
        return bool(self.match_labels or self.match_expressions)


class Keep(_Section):
    names: ListOf[ClassPattern] = ()
    provisioners: ListOf[ProvisionerPattern] = ()

    def __bool__(self) -> bool:
        return bool(self.names or self.provisioners)


class PolicySettings(_Section):
    """A field that is None inherits the top-level setting."""

    name: Text = ""
    tenant_selector: Selector = Selector()
    namespace_selector: Selector = Selector()
    class_selector: Selector = Selector()
    default_class: ClassNameOrEmpty | None = None  # None means the super cluster's default class
    tenant_chooses_default: Flag = False
    mode: _Mode | None = None
    keep: Keep = Keep()
    claims: Annotated[ClaimMode, one_of(ClaimMode)] = "warn"
    withdrawal: _Withdrawal | None = None
    grace_period: Duration | None = None
    contact: Contact | None = None
    paused: Flag = False
    pass_through: Annotated[PassThrough, one_of(PassThrough)] = "none"
    share_catalogue: Flag | None = None


class ExceptionSettings(_Section):
    name: Text = ""
    tenants: Annotated[ListOf[TenantPattern], Field(min_length=1)]
    offer: ListOf[ClassName] = ()
    keep: Keep = Keep()
    until: Moment | None = None

    def has_expired(self, now: float) -> bool:
        return self.until is not None and self.until <= now


class Settings(_Section):
    contact: Contact = ""
    sources: Annotated[ListOf[SourceName], Field(min_length=1), _Unique] = ("secret", "virtualcluster")
    kinds: Annotated[ListOf[KindName], Field(min_length=1), _Unique] = ("StorageClass",)
    mode: _Mode = "enforce"
    grace_period: Duration = 300.0
    withdraw_delay: Duration = 30.0
    withdrawal: _Withdrawal = "safe"
    stall_after: Duration = 120.0
    share_catalogue: Flag = False
    drop_metadata: ListOf[KeyPattern] = ()
    policies: ListOf[PolicySettings] = ()
    exceptions: ListOf[ExceptionSettings] = ()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        for key, what in (("policies", "policy"), ("exceptions", "exception")):
            seen = set()
            for index, item in enumerate(getattr(self, key)):
                if item.name and item.name in seen:
                    raise ValueError(f"{key}[{index}].name: {item.name!r} is the name of an earlier {what}")
                seen.add(item.name)
        return self

    def named_policies(self) -> list[tuple[str, PolicySettings]]:
        return [(each.name or f"policies[{index}]", each) for index, each in enumerate(self.policies)]

    def named_exceptions(self) -> list[tuple[str, ExceptionSettings]]:
        return [(each.name or f"exceptions[{index}]", each) for index, each in enumerate(self.exceptions)]
