"""The part of a tenant's summary that describes each class, and the quota that is left."""

from collections.abc import Mapping, Sequence
from itertools import islice
from math import floor

from syncer.rules import objects, quantities, quotas
from syncer.rules.available import AvailableClasses
from syncer.rules.copies import Published
from syncer.rules.messages import retirement
from syncer.rules.messages.text import plain
from syncer.rules.offer import waits_for_consumer
from syncer.rules.quotas import Limit

QUOTA_LEFT = "quota left"
ALL_NAMESPACES = ""
_DESCRIPTION = "kubernetes.io/description"
_MOST_CLASSES, _MOST_NAMESPACES, _LONGEST_DESCRIPTION = 200, 20, 200

# By the tenant's namespace, or under ALL_NAMESPACES if they share one namespace in super.
Limits = Mapping[str, Sequence[Limit]]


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
    if available.is_blocked(name):
        return f"  {name}: blocked by your own class of this name; delete yours to get it."
    facts = ["default"] if name in available.present_defaults else []
    if source := marks.get(objects.ALIAS_OF):
        facts.append(f"alias of {source}" if source in offered else "alias")
    if item.retire_on is not None:
        facts.append(f"deprecated, retires on {retirement.moment(item.retire_on)}")
        facts += [f"use {other} instead"] if (other := retirement.successor(available.offer, name)) else []
    facts.append("expandable" if item.spec.get("allowVolumeExpansion") else "fixed size")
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
