"""The planner: the next step for one name in one tenant, from present state alone."""

from collections.abc import Container, Iterator, Mapping, Sequence
from enum import Enum
from types import MappingProxyType
from typing import NamedTuple

from syncer.rules import objects
from syncer.rules.classes import copies, defaults, retirement
from syncer.rules.classes.copies import Change
from syncer.rules.classes.defaults import Peers
from syncer.rules.classes.retirement import UNUSED, Fate, Use
from syncer.rules.kinds import Kind
from syncer.rules.objects import Json
from syncer.rules.offer import Observed, Offer, Ownership

IN_USE, UNREADABLE = "a bound claim uses it", "this cluster's claims cannot be read, and one may use it"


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


def decide(
    offer: Offer,
    name: str,
    obj: Json | None,
    peers: Peers,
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
    `upgrade_is_safe`: the tenant's objects were read, and none would lose data by the CRD upgrade.
    """
    if obj is None:
        if name not in offer.objects:
            # If the offer ended halfway through a replacement, the old copy is put back. It is not
            # made the default, since another copy may be by now.
            old = replaced and copies.with_default(offer.kind, replaced, False, None, None)
            return Step(Action.CREATE, None, copies.for_create(old)) if old else None
        body, _ = _as_wanted(offer, name, replaced, peers, creating=True)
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
        return _default_only(offer, found, obj, peers) or Step(Action.REPORT, "RemovalBlocked")
    if name not in offer.objects:
        fate = retirement.fate(offer, found, use, lingering=lingering)
        return _for_unoffered(offer, found, obj, peers, fate)
    return _for_copy(offer, found, obj, peers, upgrade_is_safe)


def for_tenant_made(ownership: Ownership | None) -> Step | None:
    match ownership:
        case Ownership.NAME_CONFLICT:
            return Step(Action.REPORT, "NameConflict")
        case Ownership.UNSUPPORTED:
            return Step(Action.REPORT, "NotSupported")
        case Ownership.TO_REMOVE:
            return Step(Action.REMOVE, "Removed")
    return None


def _for_unoffered(offer: Offer, found: Observed, obj: Json, peers: Peers, fate: Fate) -> Step | None:
    if fate is Fate.STAYS:
        return _default_only(offer, found, obj, peers)
    if fate is Fate.GOES:
        return Step(Action.WITHDRAW if offer.kind.deletable else Action.REPORT, "Withdrawn")
    body = copies.with_default(offer.kind, obj, False, None, None)
    body["metadata"]["annotations"][objects.RETIRING] = "true"
    changes = copies.changes(offer.kind, obj, body)
    return Step(Action.UPDATE, "Retiring", body, changes) if changes else None


def _for_copy(offer: Offer, found: Observed, obj: Json, peers: Peers, upgrade_is_safe: bool) -> Step | None:
    kind, wanted = offer.kind, offer.objects[found.name]
    body, yields_to = _as_wanted(offer, found.name, obj, peers)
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
    if not found.fingerprint_matches:
        return "Adopted"
    if found.retiring:
        return "Published"
    if objects.annotations(obj).get(objects.REVISION) != revision:
        return "Updated"
    visible = [
        change for change in changes if change[1] not in (objects.DEFAULT_CHOICE, *kind.default_annotations)
    ]
    if visible != [("default", "")]:
        return "Restored" if visible else None
    as_we_left_it = found.is_default == (found.default_choice == found.name)
    fell_back = not found.is_default and found.default_choice != found.name
    return "Updated" if as_we_left_it or fell_back or yields_to else "Restored"


def _as_wanted(
    offer: Offer, name: str, obj: Json | None, peers: Peers, *, creating: bool = False
) -> tuple[Json, str | None]:
    kind, wanted = offer.kind, offer.objects[name]
    found = Observed.of(kind, obj) if obj else None
    verdict = defaults.settle(offer, name, kind.default_scope(wanted.source), found, peers, creating=creating)
    body = copies.build(kind, wanted, obj, offer.policy.copy_labels(kind.name))
    if offer.is_synced_to_super:
        body = copies.without_default_marks(body, but=kind.default_annotations[:1])
    body = copies.with_default(kind, body, verdict.is_default, verdict.choice, wanted.source)
    return body, verdict.yields_to


def _default_only(offer: Offer, found: Observed, obj: Json, peers: Peers) -> Step | None:
    """A copy on its way out is left as it is, except that it must not block the next default."""
    verdict = defaults.settle(offer, found.name, found.default_scope, found, peers)
    if verdict.is_default or not found.is_default:
        return None
    body = copies.with_default(offer.kind, obj, False, None, None)
    return Step(Action.UPDATE, "Updated", body, [("default", "")], verdict.yields_to)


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
    holders = {name: item for name, item in found.items() if item.is_default}
    peers = Peers(found.get, holders.values())
    waiting = sorted(state.keys() | offer.objects.keys(), key=lambda name: (name not in holders, name))
    while waiting:
        changed = []
        for name in waiting:
            use = None if usage is None else usage.get(name, UNUSED)
            step = decide(offer, name, state.get(name), peers, use=use, upgrade_is_safe=name in safe_upgrades)
            if step:
                yield name, step
            if step is None or step.action is Action.REPORT:
                continue
            for table in (state, found, holders):
                table.pop(name, None)
            if step.body:
                state[name], found[name] = step.body, Observed.of(offer.kind, step.body)
                if found[name].is_default:
                    holders[name] = found[name]
            changed.append(name)
        waiting = sorted({*changed, *offer.defaults}) if changed else []
