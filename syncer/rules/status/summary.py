"""The `summary` in a tenant's record, and the catalogue of classes and quotas that it may also share."""

from collections.abc import Mapping, Sequence
from itertools import islice
from math import floor

from syncer.rules import objects, quantities
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import quotas
from syncer.rules.claims.quotas import ClaimNamespaces, Limit
from syncer.rules.classes import retirement
from syncer.rules.classes.copies import Published
from syncer.rules.offer import Offer, waits_for_consumer
from syncer.rules.policy import Policy
from syncer.rules.status import conditions as status
from syncer.rules.status.conditions import Conditions, Type
from syncer.rules.text import HOW_TO_PUBLISH, SUPER, listed, plain

_UNREACHABLE = "Admission: this cluster's apiserver cannot reach the class-syncer webhook"
_MOST = 200
_FATES = {"enforce": "is refused, or saved and then removed", "warn": "gets a warning, and stays"}

QUOTA_LEFT = "quota left"
ALL_NAMESPACES = ""
_DESCRIPTION = "kubernetes.io/description"
_MOST_CLASSES, _MOST_NAMESPACES, _LONGEST_DESCRIPTION = 200, 20, 200

# By the tenant's namespace, or under ALL_NAMESPACES if they share one namespace in super.
Limits = Mapping[str, Sequence[Limit]]


def summary(
    offers: Sequence[Offer], available: AvailableClasses | None, quotas: Limits, conditions: Conditions
) -> str:
    """`available` belongs to the offer of StorageClasses, if there is one."""
    policy = offers[0].policy
    lines = []
    for offer in offers:
        if available and offer.kind.is_storage_class:
            lines += [*_classes(available), *catalogue(available, quotas)]
        else:
            lines.append(f"Offered {offer.kind.name} objects: {listed(offer.objects, _MOST) or 'none'}")
    if status.webhook_reachable(conditions) is False:
        lines.append(f"{_UNREACHABLE}, so kubectl shows no refusals or warnings. Events still explain.")
    if (claims := status.first(conditions, Type.CLAIMS_EXPLAINED)) and claims.reason == "OverLimit":
        lines.append(f"Limit: claims get no explanations: {plain(claims.message)}")
    lines.append(_contact(policy))
    lines.append("Recent decisions are under the key `log` of this ConfigMap.")
    return "\n".join(lines) + "\n"


def shared_catalogue(available: AvailableClasses, limits: Limits, where: ClaimNamespaces | None) -> str:
    """Every user can read it, so it names no namespace, and shows only the quotas that all of them share."""
    lines = catalogue(available, {ALL_NAMESPACES: limits.get(ALL_NAMESPACES, ())})
    lines = [*(lines or ["No class is offered to this cluster."]), *_own_classes(available)]
    if where and where.is_prefix:
        lines.append("Quotas are by namespace. A claim that does not fit gets an Event with what is left.")
    return "\n".join([*lines, _contact(available.offer.policy)]) + "\n"


def _contact(policy: Policy) -> str:
    return f"Contact: {plain(policy.contact) or 'the administrators of the super cluster'}"


def _own_classes(available: AvailableClasses) -> list[str]:
    own = [name for name in available.usable if available.is_own(name)]
    return [f"Your own classes: {listed(own, _MOST)}"] if own else []


def _mode(policy: Policy) -> str:
    if policy.mode == "allow":
        return "classes made here are left alone"
    fate = _FATES[policy.mode]
    if policy.traits.own_nodes:
        return f"a class made here stays if a node runs its driver; any other {fate}"
    if policy.traits.own_classes_work or policy.traits.own_volumes_work:
        return f"only offered classes are allowed, so a class made here {fate}"
    return f"a class made here cannot work, so it {fate}"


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
    lines += [*_own_classes(available), default, f"Mode: {policy.mode} ({_mode(policy)})"]
    if policy.mode != "allow":
        allowed = (("names", keep.names), ("provisioners", keep.provisioners))
        lines += [
            f"Your own classes may stay with these {what}: {listed(kept)}" for what, kept in allowed if kept
        ]
    if policy.rules.claims != "warn":
        lines.append("Claims: a new claim that names a class this cluster lacks is refused")
    return lines


def catalogue(available: AvailableClasses, limits: Limits) -> list[str]:
    offer = available.offer
    shared = quotas.visible(limits.get(ALL_NAMESPACES, ()), offer)
    lines = [_entry(item, available, shared) for item in islice(offer.objects.values(), _MOST_CLASSES)]
    retiring = sorted(name for name, found in available.present.items() if found.retiring)
    lines += [
        f"  {plain(name)}: retiring; it stays only for the claims that use it."
        for name in filter(available.is_retiring, retiring[:_MOST_CLASSES])
    ]
    shown = {name: found for name, each in sorted(limits.items()) if (found := quotas.visible(each, offer))}
    shown.pop(ALL_NAMESPACES, None)
    lines += [_namespace(name, found) for name, found in islice(shown.items(), _MOST_NAMESPACES)]
    if len(shown) > _MOST_NAMESPACES:
        lines.append(f"  {len(shown) - _MOST_NAMESPACES} more namespaces have a quota.")
    return ["Catalogue:", *lines] if lines else []


def _entry(item: Published, available: AvailableClasses, limits: Sequence[Limit]) -> str:
    name, marks, offered = item.name, objects.annotations(item.source), available.offer.objects
    traits = available.offer.policy.traits
    if available.is_own(name):
        return f"  {name}: your own class, in place of the offered one."
    if available.is_blocked(name):
        advice = "" if traits.own_classes_work else "; delete yours to get it"
        return f"  {name}: blocked by your own class of this name{advice}."
    if available.lacks_driver(name):
        driver = plain(available.provisioner(name))
        return f"  {name}: no node here runs its driver, {driver}; tell an administrator."
    facts = ["default"] if name in available.present_defaults else []
    if source := marks.get(objects.ALIAS_OF):
        facts.append(f"alias of {source}" if source in offered else "alias")
    if item.retire_on is not None:
        facts.append(f"deprecated, retires on {retirement.moment(item.retire_on)}")
        if other := retirement.successor(available.offer, name):
            facts.append(f"use {other} instead")
    if not item.spec.get("allowVolumeExpansion"):
        facts.append("fixed size")
    else:
        facts.append(
            "expandable" if traits.passes_on.resize else "fixed size, as this platform passes no resize on"
        )
    facts += ["binds when a pod uses it"] if waits_for_consumer(item.spec) else []
    if limits and (left := _left(limits, name)):
        facts.append(f"{QUOTA_LEFT}: {left}")
    # From the copy, so that dropMetadata hides it here too.
    words = item.metadata["annotations"].get(_DESCRIPTION, "")[: 4 * _LONGEST_DESCRIPTION].split()
    return f"  {name}: {'; '.join(facts)}. {plain(' '.join(words), _LONGEST_DESCRIPTION)}".rstrip()


def _namespace(name: str, limits: Sequence[Limit]) -> str:
    classes = sorted({each.class_name for each in limits})[:_MOST_NAMESPACES]
    figures = (f"{_left(limits, each)} {f'of {each}' if each else 'in all'}" for each in classes)
    return f"  In namespace {name}, {QUOTA_LEFT}: {'; '.join(figures)}."


def _left(limits: Sequence[Limit], class_name: str) -> str:
    size, count = (quotas.left(limits, class_name, counts_claims=each) for each in (False, True))
    parts = [] if size is None else [quantities.render(size, floor)]
    return ", ".join(parts if count is None else [*parts, f"{count} claim{'s' * (count != 1)}"])
