"""What a tenant reads about a claim that waits on super: what is wrong, what to do, and then why."""

from collections.abc import Callable
from math import ceil, floor

from syncer.rules import makers, quantities
from syncer.rules.available import AvailableClasses
from syncer.rules.messages.claims import for_claim, remedy
from syncer.rules.messages.text import SUPER, contact, plain, quoted
from syncer.rules.quotas import Shortfall

_CHECK_SYNCER = "Ask an administrator to check the platform's syncer"


def _quote(message: str, limit: int) -> str:
    return plain(message, limit).rstrip(". ")


def provisioning_failed(available: AvailableClasses, name: str, reason: str, message: str) -> str:
    of_class = f" of class {quoted(name)}" if name else ""
    text = (
        f"This claim's volume failed with {plain(reason, 64)}: {_quote(message, 600)}. "
        "If the cause is not in your claim, show this to an administrator. "
        f"Volumes{of_class} are provisioned by {SUPER}, which keeps trying."
    )
    return for_claim(text, available)


def provisioner_silent(available: AvailableClasses, name: str, provisioner: str, message: str) -> str:
    said = f" It reports: {_quote(message, 400)}." if message else ""
    text = (
        f"This claim is still waiting for the provisioner {quoted(provisioner)} of class {quoted(name)}. "
        "Ask an administrator whether that provisioner is running. "
        f"The volume is provisioned by {SUPER}, where no work on it has been reported.{said}"
    )
    return for_claim(text, available)


def provisioning_slow(available: AvailableClasses, provisioner: str) -> str:
    text = (
        "Provisioning of this claim's volume has begun, and is slow. Wait, and tell an administrator if it "
        f"does not finish. The volume is provisioned by {SUPER}, where {quoted(provisioner)} has taken it up "
        "and reports no error."
    )
    return for_claim(text, available)


def not_in_super(available: AvailableClasses) -> str:
    text = (
        f"This claim has not reached {SUPER}, where volumes are provisioned. {_CHECK_SYNCER}. "
        "It has not copied the claim there, or the copy was refused."
    )
    if available.only_offered_work:
        text += " If this claim also has a ClassNotOffered Event, follow that one."
    return for_claim(text, available)


def class_was_lost(available: AvailableClasses, name: str, maker: str) -> str:
    text = (
        f"This claim reached {SUPER} without its class {quoted(name)}. "
        f"{remedy(maker, 'Set spec.storageClassName')} An annotation or a later default is not passed on."
    )
    return for_claim(text, available)


def bound_in_super(available: AvailableClasses) -> str:
    text = (
        f"This claim has its volume in {SUPER}, and is still Pending here. {_CHECK_SYNCER}, "
        "and keep the claim. That syncer has not copied the binding back."
    )
    return for_claim(text, available)


def no_such_volume(available: AvailableClasses, volume: str, maker: str) -> str:
    named = f"the volume {quoted(volume)}" if volume else "a volume"
    text = (
        f"This claim names {named}, and {SUPER} has no such volume. "
        f"{remedy(maker, 'For a new volume, drop spec.volumeName and name a class')} "
        "For existing data, ask an administrator: a volume made here cannot be used."
    )
    return for_claim(text, available)


def own_class_waits(available: AvailableClasses, name: str, provisioner: str, maker: str) -> str:
    text = (
        f"This claim is still waiting for {quoted(provisioner)}, the provisioner of your own class "
        f"{quoted(name)}. Check that it runs in {SUPER}. {remedy(maker, 'Otherwise name an offered class')}"
    )
    return for_claim(text, available)


def _does_not_fit(found: Shortfall) -> str:
    limit = found.limit
    what = "the quota on the number of claims" if limit.counts_claims else "the storage quota"
    of_class = f" of class {quoted(limit.class_name)}" if limit.class_name else ""

    def show(figure: int, rounded: Callable[[float], int]) -> str:
        return str(figure) if limit.counts_claims else quantities.render(figure, rounded)

    # Rounded apart, so that the figures never show a claim that fits.
    figures = (
        f"{show(found.asked, ceil)} asked, {show(limit.used, ceil)} used, {show(limit.hard, floor)} allowed"
    )
    return f"does not fit {what}{of_class}: {figures}."


def _make_room(found: Shortfall) -> str:
    other_class = " use another class," if found.limit.class_name else ""
    return f"Delete unused claims,{other_class} or ask an administrator to raise the quota."


def quota_exceeded(available: AvailableClasses, found: Shortfall, maker: str) -> str:
    limit, is_template = found.limit, maker == makers.TEMPLATE
    who = "A full set of new claims for this StatefulSet" if is_template else "This claim"
    text = f"{who} {_does_not_fit(found)} {_make_room(found)}"
    if limit.left and not limit.counts_claims:
        text += f" {remedy(maker, 'Or ask for less')}"
    return for_claim(f"{text} The quota is in {SUPER}, and claims wait until they fit.", available)


def resize_exceeds_quota(available: AvailableClasses, found: Shortfall) -> str:
    return (
        f"This claim's resize {_does_not_fit(found)} Delete unused claims, or ask an administrator to raise "
        f"the quota, which is in {SUPER}. The volume keeps working at its old size.{contact(available)}"
    )


def _resize(size: int) -> str:
    return f"This claim's resize to {quantities.render(size)}"


def resize_failed(available: AvailableClasses, size: int, reason: str, message: str) -> str:
    return (
        f"{_resize(size)} failed with {plain(reason, 64)}: {_quote(message, 600)}. If the size is the "
        "cause, lower the request; otherwise, or if you may not, ask an administrator. Keep the claim: "
        f"its volume in {SUPER} has its data and its old size.{contact(available)}"
    )


def resize_waits(available: AvailableClasses, size: int, reason: str) -> str:
    said = f"last reported {plain(reason, 64)}" if reason else "reports nothing of it"
    return (
        f"{_resize(size)} has not finished. Ask an administrator whether the storage driver's resizer is "
        f"working. It is resized by {SUPER}, which {said}.{contact(available)}"
    )


def resize_not_in_super(available: AvailableClasses, size: int) -> str:
    return (
        f"{_resize(size)} has not reached {SUPER}, where volumes are resized. {_CHECK_SYNCER}. "
        f"It has not copied the new size there, or the change was refused.{contact(available)}"
    )


def resize_needs_pod(size: int) -> str:
    return (
        f"{_resize(size)} waits for a pod. Start or restart a pod that uses the claim. The volume has grown "
        f"in {SUPER}, and its file system grows when it is mounted."
    )
