"""Who changed a copy: whether a write would destroy a tenant's work, and which Event reason fits."""

from typing import NamedTuple, Self

from syncer.rules import objects
from syncer.rules.classes import copies
from syncer.rules.classes.copies import MARKS, SECTIONS
from syncer.rules.classes.plan import Action, Step
from syncer.rules.kinds import Kind
from syncer.rules.objects import FINGERPRINT, LAST_APPLIED, PUBLIC, REVISION, Json
from syncer.rules.offer import Observed, Offer


class LastSeen(NamedTuple):
    """A copy as we last saw it. It decides the wording of Events, and never a write."""

    uid: str
    fingerprint: str
    source_uid: str  # of the object in super at that time

    @classmethod
    def of(cls, offer: Offer, uid: str, found: Observed) -> Self:
        return cls(uid, found.fingerprint, _source_uid(offer, found.name))


def _source_uid(offer: Offer, name: str) -> str:
    wanted = offer.published.get(name)
    return str(wanted.source["metadata"].get("uid", "")) if wanted else ""


def true_reason(offer: Offer, name: str, step: Step, obj: Json | None, seen: LastSeen | None) -> str | None:
    """Corrects the step's reason: `plan.decide` cannot tell who deleted a copy or removed its marks."""
    platform_labels = {("labels", key) for key in offer.policy.copy_labels(offer.kind.name)}
    if step.reason == "Restored" and step.changes and platform_labels.issuperset(step.changes):
        return None  # these follow the platform's settings, so the tenant is not to blame
    is_offered_again = obj is not None and objects.RETIRING in objects.annotations(obj)
    if step.reason not in ("Published", "Adopted") or is_offered_again:
        return step.reason
    if seen and seen.fingerprint != offer.objects[name].fingerprint:
        return "Replaced"
    if seen and seen.source_uid == _source_uid(offer, name):
        return "Restored"
    by_another_syncer = obj and PUBLIC in objects.labels(obj) and not destroys_work(offer, step, obj)
    return "Published" if by_another_syncer else step.reason


def destroys_work(offer: Offer, step: Step, obj: Json) -> bool:
    """Whether the step overwrites or deletes something that the tenant wrote, which must be saved first."""
    kind = offer.kind
    copied = {key for section in SECTIONS for key in copies.copied_keys(obj, section)}
    if step.action is not Action.UPDATE:
        not_the_tenants = {*copied, *MARKS, *kind.default_annotations, LAST_APPLIED}
        not_the_tenants |= offer.policy.copy_labels(kind.name).keys()
        has_own_keys = not {*objects.labels(obj), *objects.annotations(obj)} <= not_the_tenants
        return has_own_keys or not _is_as_copied(kind, obj)

    overwritten = [change for change in step.changes if _had_value(kind, obj, change)]
    if FINGERPRINT not in objects.annotations(obj):
        source = offer.objects[objects.name_of(obj)].source
        return any(not _is_as_in_super(kind, obj, source, change) for change in overwritten)
    ours = {"", *kind.default_annotations, *offer.policy.copy_labels(kind.name)}  # "" is DEFAULT_FLAG's key
    overwritten = [(section, key) for section, key in overwritten if key not in ours]
    if any(section != "spec" and key not in copied for section, key in overwritten):
        return True
    # If the apiserver adds or drops fields, the revision never matches, so go by the step's reason.
    is_edited = not _is_as_copied(kind, obj) if kind.same_in_every_version else step.reason == "Restored"
    return bool(overwritten) and is_edited


def _is_as_copied(kind: Kind, obj: Json) -> bool:
    """Whether all that came from super still hashes to the copy's revision."""
    copied = {}
    for section in SECTIONS:
        present = copies.values(kind, obj, section)
        copied[section] = {key: present[key] for key in copies.copied_keys(obj, section) if key in present}
    return objects.annotations(obj).get(REVISION) == objects.digest([kind.spec(obj), copied])


def _had_value(kind: Kind, obj: Json, change: copies.Change) -> bool:
    section, key = change
    if section == "default":
        return kind.is_default(obj)
    return key in obj if section == "spec" else key not in MARKS and key in copies.values(kind, obj, section)


def _is_as_in_super(kind: Kind, obj: Json, source: Json, change: copies.Change) -> bool:
    """Another syncer's copy has super's values, which are not the tenant's work."""
    section, key = change
    if PUBLIC not in objects.labels(obj):
        return False
    if section == "default":
        return kind.is_default(source)
    return bool(copies.values(kind, obj, section)[key] == copies.values(kind, source, section).get(key))
