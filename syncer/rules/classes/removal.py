"""The stages of removing a tenant-made class: save, give notice, wait, remove, say so.

Each stage is stored on the saved manifest, so the next step follows from what is in the tenant alone.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from syncer.rules.classes import manifests
from syncer.rules.classes.manifests import Saved, Stage
from syncer.rules.offer import Offer, Ownership


class RemovalAction(Enum):
    SAVE = auto()
    GIVE_NOTICE = auto()
    WAIT = auto()
    REMOVE = auto()
    WAIT_FOR_CLAIMS = auto()
    WAIT_FOR_FINALIZERS = auto()
    ANNOUNCE_REMOVAL = auto()
    ANNOUNCE_DELETION = auto()  # somebody else deleted it
    CANCEL = auto()  # it may stay after all, so a later removal needs a new notice
    CLOSE = auto()  # the manifest stays, and no further Event is due


class RemovalStep(NamedTuple):
    action: RemovalAction
    saved: Saved


class Present(NamedTuple):
    """The class that has the name now."""

    name: str
    uid: str
    digest: str  # of its manifest
    ownership: Ownership
    is_deleting: bool
    is_kept_by_claims: bool = False


def is_at_risk(offer: Offer, name: str, ownership: Ownership) -> bool:
    """Whether we or the tenant's platform will delete this class, so that it must be saved."""
    if ownership is Ownership.TO_REMOVE:
        return True
    may_stay = ownership in (Ownership.ALLOWED, Ownership.UNSUPPORTED)
    return may_stay and offer.policy.traits.deletes_classes and name not in offer.published


def next_step(
    offer: Offer,
    present: Present | None,
    entries: Sequence[Saved],
    now: float,
    is_signed: Callable[[Saved], bool],
) -> RemovalStep | None:
    """`entries` are the saved manifests of this name. `is_signed` says that we set an entry's time."""
    unfinished = [saved for saved in entries if saved.is_unfinished]
    for saved in unfinished:
        if present is None or saved.uid != present.uid:
            return RemovalStep(_after_deletion(offer, saved), saved)
    if present is None:
        return None
    current = next((saved for saved in unfinished if saved.digest == present.digest), None)
    for saved in unfinished:
        if present.ownership is Ownership.COPY or (current and saved is not current):
            return RemovalStep(RemovalAction.CLOSE, saved)
        if present.ownership is not Ownership.TO_REMOVE and saved.stage != Stage.SAVED:
            return RemovalStep(RemovalAction.CANCEL, saved)
    if not is_at_risk(offer, present.name, present.ownership):
        return None
    if current is None:
        return RemovalStep(RemovalAction.SAVE, _entry_for(present, entries, next(iter(unfinished), None)))
    if present.ownership is not Ownership.TO_REMOVE:
        return None
    if present.is_deleting:
        return RemovalStep(RemovalAction.WAIT_FOR_FINALIZERS, current)
    if present.is_kept_by_claims:
        return RemovalStep(RemovalAction.WAIT_FOR_CLAIMS, current)
    if current.stage == Stage.SAVED or not is_signed(current):
        return RemovalStep(RemovalAction.GIVE_NOTICE, current)
    return RemovalStep(RemovalAction.WAIT if now < current.remove_after else RemovalAction.REMOVE, current)


def _after_deletion(offer: Offer, saved: Saved) -> RemovalAction:
    if saved.stage == Stage.REMOVING:
        return RemovalAction.ANNOUNCE_REMOVAL
    needs_event = saved.stage == Stage.SCHEDULED or offer.policy.traits.deletes_classes
    return RemovalAction.ANNOUNCE_DELETION if needs_event else RemovalAction.CLOSE


def _entry_for(present: Present, entries: Sequence[Saved], outdated: Saved | None) -> Saved:
    """`outdated` is the entry from before the class was edited. Its removal time carries over."""
    if outdated and not outdated.removed_at:
        return outdated._replace(digest=present.digest)
    # A recreated class reuses its ConfigMap if identical. A removed class's manifest is never overwritten.
    entry = next((saved for saved in entries if saved.digest == present.digest), None)
    entry = entry or manifests.new_entry(present.name, present.uid, present.digest, entries)
    notice = outdated or entry._replace(stage=Stage.SAVED, remove_after=0, signature="")
    return entry._replace(
        uid=present.uid, stage=notice.stage, remove_after=notice.remove_after, signature=notice.signature
    )
