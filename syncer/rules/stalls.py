"""How far a waiting claim has got, and when its wait becomes a stall."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from syncer.rules import claims, quotas
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import Claim, Finding
from syncer.rules.counterparts import NEEDS_POD, PROVISIONING, Counterpart, Phase, Report
from syncer.rules.messages import stalls as say
from syncer.rules.messages.claims import default_came_late
from syncer.rules.offer import Observed, waits_for_consumer
from syncer.rules.quotas import Limit, Request

# A quota counts a claim just before the claim exists, and the two are read by separate watches.
_QUOTA_PATIENCE = 5.0
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_HEX_RUN = re.compile(r"[0-9a-f-]+")


class Stall(NamedTuple):
    """A finding that is due once it has held for `patience` seconds."""

    finding: Finding
    patience: float
    since: float | None = None  # None if no object records when it began: then from when it is first seen


def judge(
    claim: Claim, counterpart: Counterpart | None, available: AvailableClasses, limits: Sequence[Limit] = ()
) -> Stall | None:
    """What to add to `claims.problems`. `counterpart` is None if super's side cannot be seen."""
    phase = counterpart.phase if counterpart else None
    if not claim.pending and phase is not Phase.PENDING:
        return _resize(claim, counterpart, available, limits) if counterpart and claim.class_name else None
    name, patience = claim.class_name, available.offer.policy.stall_after
    if name and not claim.static:
        # Of a class that is not offered, super's answer would tell whether it is private or missing.
        if problem := claims.class_problem(claim, available):
            # k3k shows a claim as Bound while its counterpart waits, which hides it from `claims.problems`.
            if not claim.pending:
                return Stall(problem, 0)
            if phase is not Phase.PENDING or name not in available.offer.objects:
                return None
        elif available.is_withdrawn(name):
            waits_for_pod = counterpart and _waits_for_pod(claim, counterpart, available.present[name])
            return None if waits_for_pod else Stall(claims.not_offered(claim, available), patience)
    if not name and not claim.pending and not claim.static and counterpart:
        return _shown_as_bound(claim, counterpart, available)
    if phase is Phase.MISSING and name and available.is_refused_by_super(name):
        return Stall(claims.class_problem(claim, available) or claims.not_offered(claim, available), patience)
    if phase is Phase.MISSING and (over := _over_quota(claim, available, limits, 1, claim.size)):
        return over
    if claim.static and not (phase is Phase.MISSING and name in available.offer.objects):
        return _named_volume(claim, counterpart, available) if counterpart else None
    if name is None and available.has_default:
        message = partial(default_came_late, available, claim.maker)
        return Stall(Finding("Warning", "NoDefaultClass", message, "late"), patience)
    return _provisioning(claim, name, counterpart, available) if name and counterpart else None


def _is_provisioned_in_super(name: str, available: AvailableClasses) -> bool:
    offer = available.offer
    is_own_and_works = name in available.present and offer.policy.traits.own_classes_work
    return name in offer.objects or offer.holds(name) or is_own_and_works


def _waits_for_pod(claim: Claim, counterpart: Counterpart, copy: Observed) -> bool:
    has_begun = claim.has_pod or counterpart.has_pod or counterpart.report is not None
    return counterpart.phase is Phase.PENDING and copy.waits_for_pod and not has_begun


def _shown_as_bound(claim: Claim, counterpart: Counterpart, available: AvailableClasses) -> Stall | None:
    """k3k shows it as Bound. It names no class, and may have got a default that waits for a pod."""
    if counterpart.class_name and not (counterpart.has_pod or counterpart.report):
        return None
    found = claims.problems(claim._replace(pending=True, has_volume=False), available)
    late = Finding("Warning", "NoDefaultClass", partial(default_came_late, available, claim.maker), "late")
    return Stall(found[-1] if found else late, available.offer.policy.stall_after)


def _has_another_class(claim: Claim, counterpart: Counterpart, available: AvailableClasses) -> bool:
    """Its class was lost on the way, and super filled in its default. What super says may name that."""
    is_renamed = available.offer.policy.traits.own_classes_work
    return counterpart.class_name not in (None, claim.class_name) and not is_renamed


def _provisioning(
    claim: Claim, name: str, counterpart: Counterpart, available: AvailableClasses
) -> Stall | None:
    if offered := available.offer.objects.get(name):
        provisioner, needs_pod = offered.spec["provisioner"], waits_for_consumer(offered.spec)
    else:
        provisioner, needs_pod = available.present[name].provisioner, available.present[name].waits_for_pod

    def stalled(message: Callable[[], str], topic: str, since: float | None = None) -> Stall:
        finding = Finding("Warning", "ProvisioningStalled", message, topic)
        return Stall(finding, available.offer.policy.stall_after, since)

    report, has_pod = counterpart.report, claim.has_pod or counterpart.has_pod or not needs_pod
    if not _is_provisioned_in_super(name, available):
        if not has_pod or provisioner == _NO_PROVISIONER:
            return None
        return stalled(partial(say.own_class_waits, available, name, provisioner, claim.maker), "own")
    if counterpart.phase is Phase.MISSING:
        return stalled(partial(say.not_in_super, available), "missing") if has_pod else None
    if counterpart.phase is not Phase.PENDING:
        return stalled(partial(say.bound_in_super, available), "bound")
    if not has_pod and not report:
        return None
    if _has_another_class(claim, counterpart, available):
        return stalled(partial(say.class_was_lost, available, name, claim.maker), "class")
    if report and report.is_warning:
        return _failure(report, available, name)
    since = None if needs_pod else counterpart.created
    if report and report.reason == PROVISIONING:
        return stalled(partial(say.provisioning_slow, available, provisioner), "begun", since)
    said = report.message if report else ""
    return stalled(partial(say.provisioner_silent, available, name, provisioner, said), "", since)


def _named_volume(claim: Claim, counterpart: Counterpart, available: AvailableClasses) -> Stall | None:
    """Kubernetes warns of a named volume that does not match or is taken, and is silent if it is missing."""
    if counterpart.phase is not Phase.PENDING:
        return None
    name, report = claim.class_name or "", counterpart.report
    is_offered = name in available.offer.objects and not _has_another_class(claim, counterpart, available)
    if report and report.is_warning and (counterpart.names_volume or is_offered):
        return _failure(report, available, name)
    if not counterpart.names_volume:
        return None
    message = partial(say.no_such_volume, available, claim.volume, claim.maker)
    finding = Finding("Warning", "ProvisioningStalled", message, "volume")
    return Stall(finding, available.offer.policy.stall_after, counterpart.created)


def _failure(report: Report, available: AvailableClasses, name: str) -> Stall:
    message = partial(say.provisioning_failed, available, name, report.reason, report.message)
    return Stall(Finding("Warning", "ProvisioningStalled", message, _gist(report)), 0)


def _resize(
    claim: Claim, counterpart: Counterpart, available: AvailableClasses, limits: Sequence[Limit]
) -> Stall | None:
    def stalled(message: Callable[[], str], topic: str, type_: str = "Warning") -> Stall:
        finding = Finding(type_, "ResizeStalled", message, f"{claim.size} {topic}")
        return Stall(finding, available.offer.policy.stall_after)

    report = counterpart.report
    if report and report.is_warning:
        message = partial(say.resize_failed, available, claim.size, report.reason, report.message)
        return stalled(message, _gist(report))._replace(patience=0)
    if not claim.is_resizing or counterpart.phase is Phase.MISSING:
        return None
    if counterpart.size < claim.size:
        over = _over_quota(claim, available, limits, 0, claim.size - counterpart.size)
        return over or stalled(partial(say.resize_not_in_super, available, claim.size), "missing")
    if counterpart.phase is Phase.BOUND:  # the volume has grown; not every platform copies its capacity back
        return None
    if report and report.reason == NEEDS_POD:
        return stalled(partial(say.resize_needs_pod, claim.size), "pod", "Normal")
    return stalled(partial(say.resize_waits, available, claim.size, report.reason if report else ""), "")


def _over_quota(
    claim: Claim, available: AvailableClasses, limits: Sequence[Limit], count: int, size: int
) -> Stall | None:
    found = quotas.shortfall(limits, available.offer, [Request(claim.class_name, count, size)])
    if found is None:
        return None
    message = (
        partial(say.quota_exceeded, available, found, claim.maker)
        if count
        else partial(say.resize_exceeds_quota, available, found)
    )
    # Without what is used: that changes all the time, and each change would be a new Event.
    topic = f"{found.limit.class_name} {found.asked} of {found.limit.hard}"
    patience = min(_QUOTA_PATIENCE, available.offer.policy.stall_after)
    return Stall(Finding("Warning", "QuotaExceeded", message, topic), patience)


def _gist(report: Report) -> str:
    """Without request ids, times and counts, which differ in each repeat of one failure."""
    return report.reason + _HEX_RUN.sub(
        lambda run: "" if any(map(str.isdigit, run[0])) else run[0], report.message
    )
