"""The planner: the next step for one name in one tenant, from present state alone."""

from collections.abc import Container, Iterator, Mapping, Sequence
from enum import Enum
from itertools import islice
from types import MappingProxyType
from typing import NamedTuple

from syncer.rules import objects
from syncer.rules.available import AvailableClasses
from syncer.rules.classes import copies, retirement
from syncer.rules.classes.copies import DEFAULT_FLAG, Change
from syncer.rules.classes.retirement import UNUSED, Fate, Use
from syncer.rules.kinds import Kind
from syncer.rules.objects import Json
from syncer.rules.offer import Observed, Offer, Ownership

IN_USE, UNREADABLE = "a bound claim uses it", "this cluster's claims cannot be read, and one may use it"
_MOST_RIVALS = 20  # a tenant can mark thousands of classes as the default, and any one of them is enough


class Action(Enum):
    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    WITHDRAW = "withdraw"
    REMOVE = "remove"
    REPORT = "report"  # no write, but the tenant should know


class Step(NamedTuple):
    action: Action
    reason: str | None  # the Event's; None for a change of our own marks that nobody needs to hear of
    body: Json | None = None
    changes: Sequence[Change] = ()
    detail: str | None = None  # the tenant's own default, or why a write is held back


class _Default(NamedTuple):
    """Whether a copy should be the default."""

    is_default: bool
    choice: str | None = None  # its DEFAULT_CHOICE annotation
    yields_to: str | None = None  # a tenant-made default


def decide(
    available: AvailableClasses,
    name: str,
    obj: Json | None,
    *,
    lingering: bool = False,
    use: Use | None = UNUSED,
    replaced: Json | None = None,
    was_copy: bool = False,
    upgrade_is_safe: bool = False,
) -> Step | None:
    """`obj` is the tenant's object of this name, if there is one.

    `lingering` and `use` are for a class that is not offered: see `retirement.fate`.
    `replaced`: the copy that we have just deleted, in order to replace it.
    `was_copy`: see `Observed`.
    `upgrade_is_safe`: the tenant's objects were read, and none would lose data by the CRD upgrade.
    """
    offer = available.offer
    if obj is None:
        if name not in offer.objects:
            # If the offer ended halfway through a replacement, the old copy is put back. It is not
            # made the default, since another copy may be by now.
            old = replaced and copies.with_default(offer.kind, replaced, False)
            return Step(Action.CREATE, None, copies.for_create(old)) if old else None
        body, _ = _as_wanted(available, name, replaced, creating=True)
        return Step(Action.CREATE, "Replaced" if replaced else "Published", copies.for_create(body))
    found = Observed.of(offer.kind, obj)._replace(was_copy=was_copy)
    if offer.ownership(found) is Ownership.TO_REMOVE and retirement.is_kept_by_claims(offer, found, use):
        return Step(Action.REPORT, "RemovalBlocked", detail=UNREADABLE if use is None else IN_USE)
    if offer.is_tenant_made(found):
        return for_tenant_made(offer.ownership(found))
    if copies.has_too_many_keys(obj):
        limit = f"it has more labels and annotations than the limit of {copies.MAX_METADATA_KEYS:,}"
        return Step(Action.REPORT, "SyncFailed", detail=limit)
    if objects.is_deleting(obj):
        return _step_down(available, found, obj) or Step(Action.REPORT, "RemovalBlocked")
    if name not in offer.objects:
        return _for_unoffered(available, found, obj, retirement.fate(offer, found, use, lingering=lingering))
    return _for_copy(available, found, obj, upgrade_is_safe)


def for_tenant_made(ownership: Ownership | None) -> Step | None:
    match ownership:
        case Ownership.NAME_CONFLICT:
            return Step(Action.REPORT, "NameConflict")
        case Ownership.UNSUPPORTED:
            return Step(Action.REPORT, "NotSupported")
        case Ownership.TO_REMOVE:
            return Step(Action.REMOVE, "Removed")
    return None


def _for_unoffered(available: AvailableClasses, found: Observed, obj: Json, fate: Fate) -> Step | None:
    kind = available.offer.kind
    if fate is Fate.STAYS:
        return _step_down(available, found, obj)
    if fate is Fate.GOES:
        return Step(Action.WITHDRAW if kind.deletable else Action.REPORT, "Withdrawn")
    body = copies.with_default(kind, obj, False)
    body["metadata"]["annotations"][objects.RETIRING] = "true"
    changes = copies.changes(kind, obj, body)
    return Step(Action.UPDATE, "Retiring", body, changes) if changes else None


def _for_copy(available: AvailableClasses, found: Observed, obj: Json, upgrade_is_safe: bool) -> Step | None:
    kind, wanted = available.offer.kind, available.offer.objects[found.name]
    body, yields_to = _as_wanted(available, found.name, obj)
    changes = copies.changes(kind, obj, body)
    if not changes:
        return None
    if wanted.fingerprint != found.fingerprint:
        if kind.deletable:
            return Step(Action.REPLACE, "Replaced", copies.for_create(body), changes)
        return Step(Action.REPORT, "UpgradeHeld", detail="it changes a field that cannot be changed in place")
    if not upgrade_is_safe and (risk := kind.why_upgrade_is_risky(obj, body)):
        return Step(Action.REPORT, "UpgradeHeld", body, detail=risk)
    reason = _why_update(kind, found, obj, wanted.revision, changes, yields_to)
    return Step(Action.UPDATE, reason, body, changes, yields_to)


def _why_update(
    kind: Kind, found: Observed, obj: Json, revision: str, changes: Sequence[Change], yields_to: str | None
) -> str | None:
    """The Event's reason: "Updated" follows a change in super, and "Restored" undoes one by the tenant."""
    if not found.fingerprint_matches:
        return "Adopted"
    if found.retiring:
        return "Published"
    if objects.annotations(obj).get(objects.REVISION) != revision:
        return "Updated"
    visible = [
        change for change in changes if change[1] not in (objects.DEFAULT_CHOICE, *kind.default_annotations)
    ]
    if visible != [DEFAULT_FLAG]:
        return "Restored" if visible else None
    as_we_left_it = found.is_default == (found.default_choice == found.name)
    fell_back = not found.is_default and found.default_choice != found.name
    return "Updated" if as_we_left_it or fell_back or yields_to else "Restored"


def _as_wanted(
    available: AvailableClasses, name: str, obj: Json | None, *, creating: bool = False
) -> tuple[Json, str | None]:
    """The copy as it should be, and the tenant-made default that it yields to."""
    offer = available.offer
    kind, wanted = offer.kind, offer.objects[name]
    found = Observed.of(kind, obj) if obj else None
    default = _settle_default(available, name, kind.default_scope(wanted.source), found, creating=creating)
    body = copies.build(kind, wanted, obj, offer.policy.copy_labels(kind.name))
    if offer.is_synced_to_super:
        body = copies.without_default_marks(body, but=kind.default_annotations[:1])
    body = copies.with_default(kind, body, default.is_default, default.choice, wanted.source)
    return body, default.yields_to


def _step_down(available: AvailableClasses, found: Observed, obj: Json) -> Step | None:
    """A copy on its way out is left as it is, except that it must not block the next default."""
    default = _settle_default(available, found.name, found.default_scope, found)
    if default.is_default or not found.is_default:
        return None
    body = copies.with_default(available.offer.kind, obj, False)
    return Step(Action.UPDATE, "Updated", body, [DEFAULT_FLAG], default.yields_to)


def _settle_default(
    available: AvailableClasses, name: str, scope: str, found: Observed | None, *, creating: bool = False
) -> _Default:
    """A copy is made the default only while no other object is, so that there are never two.

    When `creating`, `found` is the copy that is being replaced, if any.
    """
    offer, present = available.offer, available.present
    is_default, choice = (found.is_default, found.default_choice) if found else (False, None)
    others = (each for each in available.present_defaults.values() if each.name != name)
    rivals = sorted(islice((each for each in others if each.default_scope == scope), _MOST_RIVALS))
    if own := [rival.name for rival in rivals if offer.is_tenant_made(rival)]:
        return _Default(False, yields_to=own[0])
    tenant_chooses, made_default_by_us = offer.policy.rules.tenant_chooses_default, choice == name

    if name not in offer.defaults:
        if tenant_chooses and creating:  # a recreated copy is the default again if the tenant had chosen it
            is_noted = any(present[each].default_choice == name for each in offer.defaults if each in present)
            return _Default(not rivals and (is_noted or (is_default and not made_default_by_us)))
        if tenant_chooses and not made_default_by_us:
            return _Default(is_default)
        # It stays the default while super lacks it for a moment, or its successor cannot be copied.
        awaits_successor = not offer.defaults and (name not in offer.objects or offer.default_is_unavailable)
        return _Default(is_default, choice) if made_default_by_us and awaits_successor else _Default(False)

    is_default = is_default and not (creating and rivals)
    if not tenant_chooses:
        return _Default(True, name) if is_default or not rivals else _Default(False)
    chosen_by_tenant = [rival.name for rival in rivals if rival.default_choice != rival.name]
    if chosen_by_tenant and (made_default_by_us or not is_default):
        return _Default(False, chosen_by_tenant[0])
    if rivals:
        return _Default(is_default, choice if is_default else None)
    if not is_default and (choice in offer.objects or choice in present):
        return _Default(False, choice)  # the tenant has unset one default, and may be about to set another
    return _Default(True, name)


def preview(
    offer: Offer,
    present: Mapping[str, Json],
    safe_upgrades: Container[str] = (),
    usage: Mapping[str, Use] | None = MappingProxyType({}),
) -> Iterator[tuple[str, Step]]:
    """Every step that the daemon would take, delays aside, if nothing else changed.

    `usage` is None if the claims cannot be read.
    """
    state = dict(present)
    found = {name: Observed.of(offer.kind, obj) for name, obj in state.items()}
    defaults = {name: item for name, item in found.items() if item.is_default}
    available = AvailableClasses(offer, found, defaults)
    waiting = sorted(state.keys() | offer.objects.keys(), key=lambda name: (name not in defaults, name))
    while waiting:
        changed = []
        for name in waiting:
            use = None if usage is None else usage.get(name, UNUSED)
            step = decide(available, name, state.get(name), use=use, upgrade_is_safe=name in safe_upgrades)
            if step:
                yield name, step
            if step is None or step.action is Action.REPORT:
                continue
            for table in (state, found, defaults):
                table.pop(name, None)
            if step.body:
                state[name], found[name] = step.body, Observed.of(offer.kind, step.body)
                if found[name].is_default:
                    defaults[name] = found[name]
            changed.append(name)
        waiting = sorted({*changed, *offer.defaults}) if changed else []
