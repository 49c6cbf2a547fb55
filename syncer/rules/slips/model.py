"""A slip, and the list of them that the daemon leaves in super for `syncer status`."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Self

import orjson

from syncer.rules.text import plain

# The kinds of a slip that is not about an object in super.
SETTINGS, POLICY, EXCEPTION, TENANT = "Settings", "Policy", "Exception", "Tenant"
IN_SETTINGS = (SETTINGS, POLICY, EXCEPTION)
ANNOTATION = "class-syncer/warnings"  # on the first shard's status Lease
_MOST_STORED_BYTES = 32 * 1024  # the Lease is written every few seconds


class Reason(StrEnum):
    MISTYPED_KEY = "MistypedKey"
    INVALID_VALUE = "InvalidValue"
    MISTYPED_LABEL = "MistypedLabel"
    UNKNOWN_CLASS = "UnknownClass"
    NO_MATCH = "NoMatch"
    POLICY_SHADOWED = "PolicyShadowed"
    EXCEPTION_UNUSED = "ExceptionUnused"
    EXCEPTION_EXPIRED = "ExceptionExpired"
    SOURCE_OFF = "SourceOff"
    RETIRED_DEFAULT = "RetiredDefault"
    ALIAS_REFUSED = "AliasRefused"
    ALIAS_NOT_IN_QUOTA = "AliasNotInQuota"
    NOT_PUBLISHED = "NotPublished"
    UNUSABLE_IN_TENANT = "UnusableInTenant"


class Slip(NamedTuple):
    """The message says where it is, what happens because of it, and what was probably meant.

    It also tells one slip from another, so it holds no count or other detail that comes and goes.
    """

    kind: str
    name: str
    reason: str
    message: str

    @property
    def event_reason(self) -> str:
        has_its_own = self.reason in (Reason.ALIAS_REFUSED, Reason.NOT_PUBLISHED)
        return str(self.reason) if has_its_own else "PublishWarning"


def did_you_mean(meant: str | None) -> str:
    """With a space before it, or empty."""
    return f" Did you mean {plain(meant)}?" if meant else ""


def no_tenants(sources: Iterable[str], known: Iterable[str]) -> str:
    """For a fleet without tenants. That is no slip, since every new fleet has none."""
    on = list(sources)
    off = [name for name in known if name not in on]
    advice = f" To add one of {', '.join(off)}, list it under `sources` in the settings and restart."
    return f"The sources that are on: {plain(', '.join(on))}.{advice if off else ''}"


class Warnings(NamedTuple):
    """What the daemon knows and `syncer status` cannot: its slips, and the sources that it runs with."""

    sources: Sequence[str] = ()
    slips: Sequence[Slip] = ()
    omitted: int = 0  # slips that did not fit into the annotation

    def to_annotation(self) -> str:
        kept, room = [], _MOST_STORED_BYTES
        for slip in self.slips:
            if (room := room - len(orjson.dumps(slip._asdict()))) < 0:
                break
            kept.append(slip._asdict())
        omitted = len(self.slips) - len(kept)
        return orjson.dumps({"sources": self.sources, "warnings": kept, "omitted": omitted}).decode()

    @classmethod
    def from_annotations(cls, annotations: Mapping[str, str]) -> Self | None:
        """None if the daemon has left none, or it was edited by hand. The daemon then writes it again."""
        try:
            stored = orjson.loads(annotations[ANNOTATION])
            slips = [Slip(*(str(each[key]) for key in Slip._fields)) for each in stored["warnings"]]
            return cls([str(name) for name in stored["sources"]], slips, int(stored["omitted"]))
        except (KeyError, TypeError, ValueError):
            return None
