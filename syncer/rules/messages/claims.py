"""What a tenant reads about a claim. Super may bind what the tenant cannot explain: never promise failure."""

from syncer.rules.messages.spelling import closest
from syncer.rules.messages.text import SUPER, choices, closing, listed, plain, quoted
from syncer.rules.offer import AvailableClasses

_RECREATE = "A claim's class cannot be edited, so create the claim again"


def _lacks(available: AvailableClasses, name: str) -> str:
    near = closest(name.lower().strip(), available.usable)
    hint = f" Did you mean {quoted(near)}?" if near else ""
    return f"This claim asks for StorageClass {quoted(name)}, which this cluster does not have.{hint}"


def class_not_offered(available: AvailableClasses, name: str) -> str:
    text = (
        f"{_lacks(available, name)} It may stay Pending unless a matching volume exists. "
        f"{_RECREATE} with another."
    )
    return f"{text} {closing(available)}"


def refuse_claim(available: AvailableClasses, name: str) -> str:
    return f"{_lacks(available, name)} Use another class, or name or select a volume. {closing(available)}"


def no_default_class(available: AvailableClasses) -> str:
    text = (
        "This claim names no StorageClass, and this cluster has no default, so it may stay Pending. "
        "Set spec.storageClassName; if an operator or chart made the claim, check that it "
        "passes the class on."
    )
    return f"{text} {closing(available)}"


def empty_class_name(available: AvailableClasses) -> str:
    return (
        'This claim\'s class is "", which turns off dynamic provisioning and the default class, so it waits '
        "for an existing volume with no class. To get a new volume, create the claim again with a class, "
        f"or with none at all for the default. {choices(available)}"
    )


def class_mismatch(available: AvailableClasses, annotation: str, field: str) -> str:
    text = (
        f"The annotation volume.beta.kubernetes.io/storage-class says {quoted(annotation)} and "
        f"spec.storageClassName says {quoted(field)}. The annotation counts, so the class is "
        f"{quoted(annotation)}. Remove the annotation from your manifest, and keep the field."
    )
    return f"{text} {closing(available)}"


def default_class_applied(available: AvailableClasses, name: str, creator: str) -> str:
    others = [other for other in available.usable if other != name]
    text = (
        f"This claim, created by {quoted(creator)}, named no StorageClass and got the default, "
        f"{quoted(name)}."
    )
    if others:
        text += f" If you asked for another, check that it is passed on. Other classes: {listed(others)}."
    return text


def class_withdrawn(available: AvailableClasses, name: str) -> str:
    text = (
        f"This claim's StorageClass {quoted(name)} was removed from this cluster. The data is safe and the "
        "volume keeps working, but it cannot be resized. To grow it, copy the data to a claim "
        "of another class."
    )
    return f"{text} {closing(available)}"


def provisioning_failed(available: AvailableClasses, name: str, reason: str, message: str) -> str:
    text = (
        f"The volume for this claim is provisioned by {SUPER}, which reports {plain(reason, 64)}: "
        f"{plain(message, 600)} (class {quoted(name)}). It keeps trying. If the cause is not in your claim, "
        "show this to an administrator."
    )
    return f"{text} {closing(available)}"


def provisioner_silent(available: AvailableClasses, name: str, provisioner: str, message: str) -> str:
    said = f" It reports: {plain(message, 400)}" if message else ""
    text = (
        f"The volume for this claim is provisioned by {SUPER}, which is still waiting for the provisioner "
        f"{quoted(provisioner)} of class {quoted(name)}.{said.rstrip('.')}{'.' * bool(said)} "
        "Ask an administrator whether that provisioner is running."
    )
    return f"{text} {closing(available)}"
