"""The `summary` in a tenant's class-syncer ConfigMap."""

from collections.abc import Sequence

from syncer.rules import status
from syncer.rules.available import AvailableClasses
from syncer.rules.messages.catalogue import Limits, catalogue
from syncer.rules.messages.text import HOW_TO_PUBLISH, SUPER, listed, plain
from syncer.rules.offer import Offer
from syncer.rules.status import Conditions, Type

_UNREACHABLE = "Admission: this cluster's apiserver cannot reach the class-syncer webhook"
_MOST = 200
_MODES = {
    "enforce": "a class made here cannot work, so it is refused, or saved and then removed",
    "warn": "a class made here cannot work; it gets a warning, and stays",
    "allow": "classes made here are left alone",
}


def summary(
    offers: Sequence[Offer], available: AvailableClasses | None, quotas: Limits, conditions: Conditions
) -> str:
    """`available` belongs to the offer of StorageClasses, if there is one."""
    policy = offers[0].policy
    lines = []
    for offer in offers:
        if available and offer.kind.named_by_claims:
            lines += [*_classes(available), *catalogue(available, quotas)]
        else:
            lines.append(f"Offered {offer.kind.name} objects: {listed(offer.objects, _MOST) or 'none'}")
    if status.webhook_reachable(conditions) is False:
        lines.append(f"{_UNREACHABLE}, so kubectl shows no refusals or warnings. Events still explain.")
    if (claims := status.first(conditions, Type.CLAIMS_EXPLAINED)) and claims.reason == "OverLimit":
        lines.append(f"Limit: claims get no explanations: {plain(claims.message)}")
    lines.append(f"Contact: {plain(policy.contact) or 'the administrators of the super cluster'}")
    lines.append("Recent decisions are under the key `log` of this ConfigMap.")
    return "\n".join(lines) + "\n"


def _classes(available: AvailableClasses) -> list[str]:
    offer, defaults = available.offer, available.present_defaults
    policy, keep = offer.policy, offer.policy.keep
    lines = [
        f"These StorageClasses come from {SUPER}.",
        f"Offered classes: {listed(offer.objects, _MOST) or 'none'}",
    ]
    if not offer.objects:
        why = (
            "No published class is offered to this cluster; an administrator can change its policy "
            "in the super cluster."
            if policy.rules.class_selector
            else "No class is published in the super cluster. Ask an administrator."
        )
        lines.append(f"{why} {HOW_TO_PUBLISH}")
    default = f"Default: {listed(sorted(defaults)) or 'none'}"
    if offer.missing_default:
        default += " (the defaultClass of this cluster's policy is not offered; tell an administrator)"
    elif policy.rules.tenant_chooses_default:
        default += " (you may move it to another class)"
    lines += [default, f"Mode: {policy.mode} ({_MODES[policy.mode]})"]
    if policy.mode != "allow":
        allowed = (("names", keep.names), ("provisioners", keep.provisioners))
        lines += [
            f"Your own classes may stay with these {what}: {listed(kept)}" for what, kept in allowed if kept
        ]
    if policy.rules.claims != "warn":
        lines.append("Claims: a new claim that names a class this cluster lacks is refused")
    return lines
