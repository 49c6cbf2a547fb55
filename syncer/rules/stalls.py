"""When a claim's wait in super has become a stall, and what to say of it."""

import re
from functools import partial
from typing import NamedTuple

from syncer.rules import claims
from syncer.rules.claims import Claim, Finding
from syncer.rules.messages import claims as say
from syncer.rules.offer import AvailableClasses, waits_for_consumer

_HEX_RUN = re.compile(r"[0-9a-f-]+")


class ProvisioningEvent(NamedTuple):
    """An Event on a claim in super. The greatest is the latest Warning, or else the latest of all."""

    is_warning: bool
    time: float
    reason: str
    message: str
    claim_uid: str


class Counterpart(NamedTuple):
    """The Pending claim in super that stands for a tenant's claim."""

    created: float
    has_pod_since: float | None  # since when it is known to wait for its provisioner, not for a pod
    event: ProvisioningEvent | None


class Verdict(NamedTuple):
    finding: Finding | None = None
    due: float | None = None  # when the wait becomes a stall, if nothing changes


def judge(claim: Claim, counterpart: Counterpart | None, available: AvailableClasses, now: float) -> Verdict:
    name, policy = claim.class_name, available.offer.policy
    if counterpart is None or not name or (claim.static and claim.pending):
        return Verdict()
    if available.lacks(name):
        # k3k shows a claim as Bound while its counterpart waits, which hides it from `claims.problems`.
        return Verdict(None if claim.pending else claims.not_offered(name, available))
    if offered := available.offer.objects.get(name):
        provisioner, waits_for_pod = offered.spec["provisioner"], waits_for_consumer(offered.spec)
    elif policy.traits.own_classes_work:
        provisioner, waits_for_pod = (
            available.present[name].provisioner,
            available.present[name].waits_for_pod,
        )
    else:
        return Verdict()

    event = counterpart.event
    if event and event.is_warning:
        message = partial(say.provisioning_failed, available, name, event.reason, event.message)
        return Verdict(
            Finding("Warning", "ProvisioningStalled", message, event.reason + _gist(event.message))
        )
    since = counterpart.has_pod_since if waits_for_pod else counterpart.created
    if since is None:
        return Verdict()
    if now < since + policy.stall_after:
        return Verdict(due=since + policy.stall_after)
    silent = partial(say.provisioner_silent, available, name, provisioner, event.message if event else "")
    return Verdict(Finding("Warning", "ProvisioningStalled", silent))


def _gist(message: str) -> str:
    """Without request ids, times and counts, which differ in each repeat of one failure."""
    return _HEX_RUN.sub(lambda run: "" if any(map(str.isdigit, run[0])) else run[0], message)
