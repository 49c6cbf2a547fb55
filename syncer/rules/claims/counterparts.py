"""A counterpart is the claim in super that backs a tenant's claim. This picks the Event that explains it."""

from collections.abc import Iterable
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple, Self

from syncer.masking import masked
from syncer.rules.objects import Json

PROVISIONING = "Provisioning"  # the provisioner has started on the claim
NEEDS_POD = "FileSystemResizePending"  # a condition: the volume has grown, and its file system has yet to
_WAITING = "ExternalProvisioning"
_RESIZE_FAILED = ("VolumeResizeFailed", "FileSystemResizeFailed", "ControllerResizeError", "NodeResizeError")
_RESIZE_WAITING = ("ExternalExpanding", "Resizing")  # older releases send the first as a Warning
_RESIZE_DONE = ("VolumeResizeSuccessful", "FileSystemResizeRequired", "FileSystemResizeSuccessful")
_RESIZE = frozenset({*_RESIZE_FAILED, *_RESIZE_WAITING, *_RESIZE_DONE, NEEDS_POD})


class Report(NamedTuple):
    """An Event or a condition of a claim in super."""

    is_warning: bool
    time: float
    reason: str
    message: str
    claim_uid: str = ""

    @classmethod
    def of_event(cls, event: Json) -> Self | None:
        """None for an Event that explains no wait."""
        reason = event.get("reason", "")[:128]
        is_warning = event.get("type") == "Warning" and reason not in _RESIZE_WAITING
        if not is_warning and reason not in (_WAITING, PROVISIONING) and reason not in _RESIZE:
            return None
        stamp = event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"]
        message = _relayed(event) if is_warning or reason == _WAITING else ""
        claim_uid = event["involvedObject"].get("uid", "")[:64]
        return cls(is_warning, datetime.fromisoformat(stamp).timestamp(), reason, message, claim_uid)

    @classmethod
    def of_conditions(cls, claim: Json) -> Self | None:
        """What a claim's conditions say of its resize. They outlast Events."""
        found = [
            cls(each["type"] != NEEDS_POD, 0.0, each["type"], _relayed(each))
            for each in claim.get("status", {}).get("conditions") or ()
            if each.get("status") == "True" and each["type"] in (*_RESIZE_FAILED, NEEDS_POD)
        ]
        return max(found, default=None)


def _relayed(event_or_condition: Json) -> str:
    """Masks passwords, since drivers quote mount options. Every message from super passes through here."""
    return masked(event_or_condition.get("message", ""))[:1024]


def about_provisioning(events: Iterable[Report]) -> Report | None:
    """The latest Warning, or else `Provisioning`: ExternalProvisioning repeats even after work has begun."""
    relevant = (each for each in events if each.reason not in _RESIZE)
    return max(relevant, key=lambda each: (each.is_warning, each.reason == PROVISIONING, each), default=None)


def about_resize(events: Iterable[Report], condition: Report | None) -> Report | None:
    """The latest failure since a resize last succeeded, or else the condition, or else the latest Event."""
    relevant = [each for each in events if each.reason in _RESIZE]
    done = max((each.time for each in relevant if each.reason in _RESIZE_DONE), default=0.0)
    latest = max((each for each in relevant if each.time > done), default=None)  # a Warning sorts last
    return latest if latest and latest.is_warning else condition or latest


class Phase(Enum):
    MISSING = auto()  # super's claims are known, and none stands for this one
    PENDING = auto()
    RESIZING = auto()
    BOUND = auto()


class Counterpart(NamedTuple):
    phase: Phase
    size: int = 0  # the bytes that it asks for
    created: float = 0.0
    has_pod: bool = False  # it is known to wait for its provisioner, and not for a pod
    names_volume: bool = False
    report: Report | None = None
    class_name: str | None = None  # while it is Pending. It may be a private class, so it is never shown
