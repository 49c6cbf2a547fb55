"""Why a claim is stuck: an ordered list of rules, each with its message.

To add a cause, write a function of `Facts`, and name it in one of the two lists at the end.
A message says what is wrong, then what to do, then why.
"""

import re
from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from typing import NamedTuple

from syncer.rules import quantities
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import findings, quotas
from syncer.rules.claims import messages as say
from syncer.rules.claims.counterparts import NEEDS_POD, PROVISIONING, Counterpart, Phase, Report
from syncer.rules.claims.findings import Claim, Finding
from syncer.rules.claims.quotas import Limit, Request, Shortfall
from syncer.rules.offer import waits_for_consumer
from syncer.rules.text import SUPER, contact, plain, quoted

# Seconds. A quota's usage rises just before its claim appears, so for a moment the claim seems not to fit.
_QUOTA_PATIENCE = 5.0
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_CHECK_SYNCER = "Ask an administrator to check the platform's syncer"
_HEX_RUN = re.compile(r"[0-9a-f-]+")


class Stall(NamedTuple):
    """A finding that is due once it has been true for `patience` seconds."""

    finding: Finding
    patience: float
    since: float | None = None  # when it began, if an object records that


class Quiet(Enum):
    """A rule's answer that stops the search, and gives the claim no Event."""

    EXPECTED = "nothing is wrong"
    TOLD_ELSEWHERE = "`findings.problems` explains it"
    UNKNOWN = "the daemon cannot see why"


Answer = Stall | Quiet | None  # None leaves the claim to the next rule


class Facts(NamedTuple):
    """All that is known of one claim."""

    claim: Claim
    phase: Phase | None  # of its counterpart; None if super's claims cannot be seen
    counterpart: Counterpart  # blank if it is missing or cannot be seen
    available: AvailableClasses
    limits: Sequence[Limit]

    @property
    def name(self) -> str:
        """The name of the claim's class, or "" if it names none."""
        return self.claim.class_name or ""

    @property
    def is_offered(self) -> bool:
        return self.name in self.available.offer.objects

    @property
    def class_problem(self) -> Finding | None:
        """What is wrong with the class that is to provision the claim."""
        return None if self.claim.static else findings.class_problem(self.claim, self.available)

    @property
    def provisioner(self) -> str:
        offered = self.available.offer.objects.get(self.name)
        return str(offered.spec["provisioner"]) if offered else self.available.present[self.name].provisioner

    @property
    def needs_pod(self) -> bool:
        """Its class is WaitForFirstConsumer."""
        if offered := self.available.offer.objects.get(self.name):
            return waits_for_consumer(offered.spec)
        return self.available.present[self.name].waits_for_pod

    @property
    def waits_for_pod(self) -> bool:
        return self.needs_pod and not (self.claim.has_pod or self.counterpart.has_pod)

    @property
    def provisioning_began(self) -> float | None:
        """None for WaitForFirstConsumer: no object records when a claim got its first pod."""
        return None if self.needs_pod else self.counterpart.created

    @property
    def has_lost_class(self) -> bool:
        """Super gave it another class. That may be a private one, which super's reports could name."""
        is_passed_on = self.available.offer.policy.traits.passes_on.class_name
        return is_passed_on and self.counterpart.class_name not in (None, self.claim.class_name)

    @property
    def failure(self) -> Report | None:
        report = self.counterpart.report
        return report if report and report.is_warning else None

    @property
    def last_reason(self) -> str:
        """The reason of the counterpart's latest Event or condition."""
        return self.counterpart.report.reason if self.counterpart.report else ""

    @property
    def stall_after(self) -> float:
        return self.available.offer.policy.stall_after

    def provisioning_stalled(self, topic: str, text: str, since: float | None = None) -> Stall:
        message = partial(say.for_claim, text, self.available)
        return Stall(Finding("Warning", "ProvisioningStalled", message, topic), self.stall_after, since)

    def resize_stalled(self, topic: str, text: str, type_: str = "Warning") -> Stall:
        """`text` goes on from "This claim's resize to 2Gi"."""
        size = self.claim.size
        message = f"This claim's resize to {quantities.render(size)} {text}"
        return Stall(Finding(type_, "ResizeStalled", lambda: message, f"{size} {topic}"), self.stall_after)

    def quota_exceeded(self, found: Shortfall, message: Callable[[], str]) -> Stall:
        # The topic leaves out what is used, since each change of that would be a new Event.
        topic = f"{found.limit.class_name} {found.asked} of {found.limit.hard}"
        patience = min(_QUOTA_PATIENCE, self.stall_after)
        return Stall(Finding("Warning", "QuotaExceeded", message, topic), patience)


def judge(
    claim: Claim, counterpart: Counterpart | None, available: AvailableClasses, limits: Sequence[Limit] = ()
) -> Stall | None:
    """What to add to `findings.problems`. `counterpart` is None if super's claims cannot be seen."""
    phase = counterpart.phase if counterpart else None
    facts = Facts(claim, phase, counterpart or Counterpart(Phase.MISSING), available, limits)
    # A claim that is Bound here can still wait in super: k3k binds every claim at once.
    for rule in _FOR_A_VOLUME if claim.pending or phase is Phase.PENDING else _FOR_A_RESIZE:
        if answer := rule(facts):
            return answer if isinstance(answer, Stall) else None
    return None


# A claim that waits for a volume


def _class_is_unusable(facts: Facts) -> Answer:
    if (problem := facts.class_problem) is None:
        return None
    if not facts.claim.pending:  # `findings.problems` looks only at Pending claims
        return Stall(problem, 0)
    # Unless the class is offered, what super says would show whether it is private or missing.
    return None if facts.is_offered and facts.phase is Phase.PENDING else Quiet.TOLD_ELSEWHERE


def _class_is_withdrawn(facts: Facts) -> Answer:
    if facts.claim.static or not facts.available.is_withdrawn(facts.name):
        return None
    if facts.phase is Phase.PENDING and facts.waits_for_pod and not facts.counterpart.report:
        return Quiet.EXPECTED
    return Stall(findings.not_offered(facts.claim, facts.available), facts.stall_after)


def _bound_only_here_without_class(facts: Facts) -> Answer:
    claim, counterpart = facts.claim, facts.counterpart
    if facts.name or claim.pending or claim.static:
        return None
    if counterpart.class_name and not (counterpart.has_pod or counterpart.report):
        return Quiet.EXPECTED  # it got super's default, which may wait for a pod
    found = findings.problems(claim._replace(pending=True, has_volume=False), facts.available)
    return Stall(found[-1], facts.stall_after) if found else _default_came_late(facts)


def _class_is_refused_by_super(facts: Facts) -> Answer:
    claim, available = facts.claim, facts.available
    if facts.phase is not Phase.MISSING or not facts.name or not available.is_refused_by_super(facts.name):
        return None
    finding = findings.class_problem(claim, available) or findings.not_offered(claim, available)
    return Stall(finding, facts.stall_after)


def _exceeds_quota(facts: Facts) -> Answer:
    if facts.phase is not Phase.MISSING:
        return None
    claim, available = facts.claim, facts.available
    found = quotas.shortfall(facts.limits, available.offer, [Request(claim.class_name, 1, claim.size)])
    return found and facts.quota_exceeded(found, partial(say.quota_exceeded, available, found, claim.maker))


def _existing_volume_failed(facts: Facts) -> Answer:
    """Kubernetes warns of a named volume that does not match or is taken."""
    may_relay = facts.counterpart.names_volume or (facts.is_offered and not facts.has_lost_class)
    is_waiting = facts.claim.static and facts.phase is Phase.PENDING
    return _volume_failed(facts) if is_waiting and may_relay else None


def _named_volume_is_missing(facts: Facts) -> Answer:
    claim = facts.claim
    if not (claim.static and facts.phase is Phase.PENDING and facts.counterpart.names_volume):
        return None
    named = f"the volume {quoted(claim.volume)}" if claim.volume else "a volume"
    return facts.provisioning_stalled(
        "volume",
        f"This claim names {named}, and {SUPER} has no such volume. "
        f"{say.remedy(claim.maker, 'For a new volume, drop spec.volumeName and name a class')} "
        "For existing data, ask an administrator: a volume made here cannot be used.",
        facts.counterpart.created,
    )


def _waits_for_existing_volume(facts: Facts) -> Answer:
    should_be_in_super = facts.is_offered and facts.phase is Phase.MISSING
    return Quiet.EXPECTED if facts.claim.static and not should_be_in_super else None


def _has_no_class(facts: Facts) -> Answer:
    if facts.claim.class_name is None and facts.available.has_default:
        return _default_came_late(facts)
    return None if facts.name else Quiet.TOLD_ELSEWHERE


def _default_came_late(facts: Facts) -> Stall:
    again = "create it again" if facts.claim.maker == say.Maker.PERSON else "have it created again"
    text = (
        f"This claim names no StorageClass, and has not been given the default. Delete it, and {again}. "
        "There was no default when it was made, and not every cluster applies one afterwards."
    )
    message = partial(say.for_claim, text, facts.available)
    return Stall(Finding("Warning", "NoDefaultClass", message, "late"), facts.stall_after)


def _super_cannot_be_seen(facts: Facts) -> Answer:
    return Quiet.UNKNOWN if facts.phase is None else None


def _own_class_waits(facts: Facts) -> Answer:
    offer = facts.available.offer
    if facts.is_offered or offer.cannot_copy(facts.name) or offer.policy.traits.own_classes_work:
        return None
    if facts.waits_for_pod or facts.provisioner == _NO_PROVISIONER:
        return Quiet.EXPECTED
    return facts.provisioning_stalled(
        "own",
        f"This claim is still waiting for {quoted(facts.provisioner)}, the provisioner of your own class "
        f"{quoted(facts.name)}. Check that it runs in {SUPER}. "
        f"{say.remedy(facts.claim.maker, 'Otherwise name an offered class')}",
    )


def _bound_only_in_super(facts: Facts) -> Answer:
    if facts.phase not in (Phase.BOUND, Phase.RESIZING):
        return None
    return facts.provisioning_stalled(
        "bound",
        f"This claim has its volume in {SUPER}, and is still Pending here. {_CHECK_SYNCER}, "
        "and keep the claim. That syncer has not copied the binding back.",
    )


def _waits_for_first_pod(facts: Facts) -> Answer:
    return Quiet.EXPECTED if facts.waits_for_pod and not facts.counterpart.report else None


def _not_in_super(facts: Facts) -> Answer:
    if facts.phase is not Phase.MISSING:
        return None
    text = (
        f"This claim has not reached {SUPER}, where volumes are provisioned. {_CHECK_SYNCER}. "
        "It has not copied the claim there, or the copy was refused."
    )
    if facts.available.super_enforces_offer:
        text += " If this claim also has a ClassNotOffered Event, follow that one."
    return facts.provisioning_stalled("missing", text)


def _class_was_lost(facts: Facts) -> Answer:
    if not facts.has_lost_class:
        return None
    return facts.provisioning_stalled(
        "class",
        f"This claim reached {SUPER} without its class {quoted(facts.name)}. "
        f"{say.remedy(facts.claim.maker, 'Set spec.storageClassName')} "
        "An annotation or a later default is not passed on.",
    )


def _volume_failed(facts: Facts) -> Answer:
    if (failure := facts.failure) is None:
        return None
    of_class = f" of class {quoted(facts.name)}" if facts.name else ""
    return facts.provisioning_stalled(
        _topic_of(failure),
        f"This claim's volume failed with {plain(failure.reason, 64)}: {_excerpt(failure, 600)}. "
        "If the cause is not in your claim, show this to an administrator. "
        f"Volumes{of_class} are provisioned by {SUPER}, which keeps trying.",
    )._replace(patience=0)


def _provisioner_is_slow(facts: Facts) -> Answer:
    if facts.last_reason != PROVISIONING:
        return None
    return facts.provisioning_stalled(
        "begun",
        "Provisioning of this claim's volume has begun, and is slow. Wait, and tell an administrator if it "
        f"does not finish. The volume is provisioned by {SUPER}, where {quoted(facts.provisioner)} has "
        "taken it up and reports no error.",
        facts.provisioning_began,
    )


def _provisioner_is_silent(facts: Facts) -> Answer:
    report = facts.counterpart.report
    said = f" It reports: {_excerpt(report, 400)}." if report and report.message else ""
    return facts.provisioning_stalled(
        "",
        f"This claim is still waiting for the provisioner {quoted(facts.provisioner)} of class "
        f"{quoted(facts.name)}. Ask an administrator whether that provisioner is running. "
        f"The volume is provisioned by {SUPER}, where no work on it has been reported.{said}",
        facts.provisioning_began,
    )


# A bound claim, which may wait for its volume to grow


def _resize_failed(facts: Facts) -> Answer:
    if not facts.name or (failure := facts.failure) is None:
        return None
    return facts.resize_stalled(
        _topic_of(failure),
        f"failed with {plain(failure.reason, 64)}: {_excerpt(failure, 600)}. If the size is the "
        "cause, lower the request; otherwise, or if you may not, ask an administrator. Keep the claim: "
        f"its volume in {SUPER} has its data and its old size.{contact(facts.available)}",
    )._replace(patience=0)


def _is_not_resizing(facts: Facts) -> Answer:
    return None if facts.name and facts.claim.is_resizing else Quiet.EXPECTED


def _volume_cannot_be_seen(facts: Facts) -> Answer:
    return Quiet.UNKNOWN if facts.phase in (None, Phase.MISSING) else None


def _resize_exceeds_quota(facts: Facts) -> Answer:
    growth = Request(facts.name, 0, facts.claim.size - facts.counterpart.size)
    found = quotas.shortfall(facts.limits, facts.available.offer, [growth])
    return found and facts.quota_exceeded(found, partial(say.resize_exceeds_quota, facts.available, found))


def _resize_not_in_super(facts: Facts) -> Answer:
    if facts.counterpart.size >= facts.claim.size:
        return None
    return facts.resize_stalled(
        "missing",
        f"has not reached {SUPER}, where volumes are resized. {_CHECK_SYNCER}. "
        f"It has not copied the new size there, or the change was refused.{contact(facts.available)}",
    )


def _volume_has_grown(facts: Facts) -> Answer:
    """Not every platform copies the new capacity back to the tenant's claim."""
    return Quiet.EXPECTED if facts.phase is Phase.BOUND else None


def _resize_needs_pod(facts: Facts) -> Answer:
    if facts.last_reason != NEEDS_POD:
        return None
    return facts.resize_stalled(
        "pod",
        "waits for a pod. Start or restart a pod that uses the claim. The volume has grown "
        f"in {SUPER}, and its file system grows when it is mounted.",
        "Normal",
    )


def _resizer_is_slow(facts: Facts) -> Answer:
    said = f"last reported {plain(facts.last_reason, 64)}" if facts.last_reason else "reports nothing of it"
    return facts.resize_stalled(
        "",
        "has not finished. Ask an administrator whether the storage driver's resizer is "
        f"working. It is resized by {SUPER}, which {said}.{contact(facts.available)}",
    )


def _excerpt(report: Report, limit: int) -> str:
    return plain(report.message, limit).rstrip(". ")


def _topic_of(failure: Report) -> str:
    """Its text without request ids, times and counts, so that repeats of one failure are one Event."""
    return failure.reason + _HEX_RUN.sub(
        lambda run: "" if any(map(str.isdigit, run[0])) else run[0], failure.message
    )


# The first rule that answers decides, so a rule may assume that none above it applies.
_FOR_A_VOLUME: Sequence[Callable[[Facts], Answer]] = (
    _class_is_unusable,
    _class_is_withdrawn,
    _bound_only_here_without_class,
    _class_is_refused_by_super,
    _exceeds_quota,
    _existing_volume_failed,
    _named_volume_is_missing,
    _waits_for_existing_volume,
    _has_no_class,
    _super_cannot_be_seen,
    _own_class_waits,
    _bound_only_in_super,
    _waits_for_first_pod,
    _not_in_super,
    _class_was_lost,
    _volume_failed,
    _provisioner_is_slow,
    _provisioner_is_silent,
)
_FOR_A_RESIZE: Sequence[Callable[[Facts], Answer]] = (
    _resize_failed,
    _is_not_resizing,
    _volume_cannot_be_seen,
    _resize_exceeds_quota,
    _resize_not_in_super,
    _volume_has_grown,
    _resize_needs_pod,
    _resizer_is_slow,
)
