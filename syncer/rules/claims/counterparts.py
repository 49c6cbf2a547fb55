"""A counterpart is the claim in super that backs a tenant's claim. This picks the Event that explains it."""

import math
import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple, Self

from syncer.masking import masked
from syncer.rules import objects
from syncer.rules.claims.claim import Claim, seconds_of
from syncer.rules.objects import Json

PROVISIONING = "Provisioning"  # the provisioner has started on the claim, or has left it to a populator
NEEDS_POD = "FileSystemResizePending"  # a condition: the volume has grown, but not its file system
_WAITING = "ExternalProvisioning"
# Policy engines and other tools put Warnings on claims too. Only these are about storage.
_PROVISIONING_FAILED = (
    "ProvisioningFailed",
    "FailedBinding",
    "VolumeMismatch",
    "PopulatorFailed",
    "PopulatorCreationError",
    "PopulatorPVCCreationError",
)
_VOLUME_RESIZE_FAILED = ("VolumeResizeFailed", "ControllerResizeError")
_RESIZE_FAILED = (*_VOLUME_RESIZE_FAILED, "FileSystemResizeFailed", "NodeResizeError")
_RESIZE_WAITING = ("ExternalExpanding", "Resizing")  # older releases send the first as a Warning
_RESIZE_DONE = ("VolumeResizeSuccessful", "FileSystemResizeRequired", "FileSystemResizeSuccessful")
_RESIZE = frozenset({*_RESIZE_FAILED, *_RESIZE_WAITING, *_RESIZE_DONE})
_HANDED_OVER = "volume.kubernetes.io/storage-provisioner"  # set once the provisioner is asked for a volume
_HEX_RUN = re.compile(r"[0-9a-f-]+")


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
        reason = event.get("reason", "")
        is_warning = event.get("type") == "Warning" and reason in (*_PROVISIONING_FAILED, *_RESIZE_FAILED)
        if not is_warning and reason not in (_WAITING, PROVISIONING) and reason not in _RESIZE:
            return None
        stamp = event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"]
        claim_uid = event["involvedObject"].get("uid", "")[:64]
        return cls(is_warning, seconds_of(stamp), reason, _relayed(event) if is_warning else "", claim_uid)

    @classmethod
    def of_conditions(cls, claim: Json) -> Self | None:
        """What a claim's status says of its resize. It outlasts Events."""
        found = {
            kind: cls(kind != NEEDS_POD, seconds_of(each.get("lastTransitionTime")), kind, _relayed(each))
            for each in objects.dig(claim, "status.conditions") or ()
            if each.get("status") == "True" and (kind := each["type"]) in (*_RESIZE_FAILED, NEEDS_POD)
        }
        # The resizer leaves its conditions behind after a retry, so this field overrules them.
        stage = objects.dig(claim, "status.allocatedResourceStatuses.storage") or ""
        if stage.startswith("Node"):
            found[NEEDS_POD] = cls(False, math.inf, NEEDS_POD, "")
        elif stage:
            found.pop(NEEDS_POD, None)
        return max((each for each in found.values() if not each.is_over(found.get(NEEDS_POD))), default=None)

    def is_over(self, condition: "Report | None") -> bool:
        """It is a failure to grow the volume, and the condition shows that the volume has grown since."""
        has_grown = condition is not None and condition.reason == NEEDS_POD and condition.time >= self.time
        return has_grown and self.reason in _VOLUME_RESIZE_FAILED

    @property
    def gist(self) -> str:
        """Its text without request ids, times and counts."""
        return _HEX_RUN.sub(lambda run: "" if any(map(str.isdigit, run[0])) else run[0], self.message)


def _relayed(event_or_condition: Json) -> str:
    """Masks passwords, since drivers quote mount options. Every message from super passes through here."""
    message = event_or_condition.get("message", "").removeprefix("(combined from similar events): ")
    return masked(message)[:1024]


def _latest_failure(events: Sequence[Report]) -> Report | None:
    """In the words of its first occurrence, so that retries do not reword the claim's diagnosis."""
    failures = sorted(each for each in events if each.is_warning)
    gist = failures[-1].gist if len(failures) > 1 else None
    return next((each for each in failures if gist is None or each.gist == gist), None)


def about_provisioning(events: Iterable[Report]) -> Report | None:
    """The latest failure, or else `Provisioning`: ExternalProvisioning repeats even after work has begun."""
    relevant = [each for each in events if each.reason not in _RESIZE]
    progress = max(relevant, key=lambda each: each.reason == PROVISIONING, default=None)
    return _latest_failure(relevant) or progress


def about_resize(events: Iterable[Report], condition: Report | None) -> Report | None:
    """The latest failure since a resize last succeeded, or else the condition."""
    relevant = [each for each in events if each.reason in _RESIZE and not each.is_over(condition)]
    done = max((each.time for each in relevant if each.reason in _RESIZE_DONE), default=0.0)
    return _latest_failure([each for each in relevant if each.time > done]) or condition


class Phase(Enum):
    MISSING = auto()  # super's claims are known, and none stands for this one
    PENDING = auto()
    RESIZING = auto()
    BOUND = auto()
    LOST = auto()


class Counterpart(NamedTuple):
    """Its class may be private, and its names are super's. Show neither to a tenant."""

    phase: Phase
    size: int = 0  # the bytes that it asks for
    class_name: str | None = None
    key: str = ""  # namespace/name, while it waits
    since: float | None = None  # as `Claim.since`
    has_pod: bool = False  # it is known to wait for its provisioner, and not for a pod
    names_volume: bool = False
    source_name: str = ""
    report: Report | None = None
    # It is MISSING, and a claim that is being deleted has its name. Without a uid in the marks, that may be
    # this claim's own counterpart as well as an earlier claim's.
    name_is_taken: bool = False
    is_classless: bool = False  # it is PENDING, and super has given it no default

    @classmethod
    def of(cls, obj: Json, claim: Claim) -> Self:
        """`claim` is `Claim.of(obj)`. Its Events are left to the caller."""
        if claim.is_lost:
            return cls(Phase.LOST, claim.size, claim.class_name)
        if not claim.pending and claim.capacity >= claim.size:
            return cls(Phase.BOUND, claim.size, claim.class_name)
        return cls(
            Phase.PENDING if claim.pending else Phase.RESIZING,
            claim.size,
            claim.class_name,
            key=f"{obj['metadata']['namespace']}/{objects.name_of(obj)}",
            since=claim.since,
            has_pod=claim.has_pod or _HANDED_OVER in objects.annotations(obj),
            names_volume=bool(claim.volume),
            source_name=claim.source.name if claim.source else "",
            report=None if claim.pending else Report.of_conditions(obj),
            is_classless=claim.pending and claim.class_name is None,
        )
