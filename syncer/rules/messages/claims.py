"""What a tenant reads about a claim. Super may bind what the tenant cannot explain: never promise failure."""

import difflib
import re

from syncer.rules.messages.text import SUPER, Notice, choices, closing, listed, plain, quoted, warning
from syncer.rules.offer import AvailableClasses

_MOST_COMPARED = 200
_RECREATE = "A claim's class cannot be edited, so create the claim again"
# Request ids, times and counts, which differ in each repeat of one failure.
_VARYING = re.compile(r"[0-9a-f-]*[0-9][0-9a-f-]*")


def _lacks(available: AvailableClasses, name: str) -> str:
    near = difflib.get_close_matches(name.lower().strip(), available.usable[:_MOST_COMPARED], n=1)
    hint = f" Did you mean {quoted(near[0])}?" if near else ""
    return f"This claim asks for StorageClass {quoted(name)}, which this cluster does not have.{hint}"


def class_not_offered(available: AvailableClasses, name: str) -> Notice:
    text = (
        f"{_lacks(available, name)} It may stay Pending unless a matching volume exists. "
        f"{_RECREATE} with another."
    )
    return warning("ClassNotOffered", available, text, name)


def refuse_claim(available: AvailableClasses, name: str) -> str:
    return f"{_lacks(available, name)} Use another class, or name or select a volume. {closing(available)}"


def no_default_class(available: AvailableClasses) -> Notice:
    text = (
        "This claim names no StorageClass, and this cluster has no default, so it may stay Pending. "
        "Set spec.storageClassName; if an operator or chart made the claim, check that it "
        "passes the class on."
    )
    return warning("NoDefaultClass", available, text)


def empty_class_name(available: AvailableClasses) -> Notice:
    text = (
        'This claim\'s class is "", which turns off dynamic provisioning and the default class, so it waits '
        "for an existing volume with no class. To get a new volume, create the claim again with a class, "
        f"or with none at all for the default. {choices(available)}"
    )
    return Notice("Normal", "EmptyClassName", text)


def class_mismatch(available: AvailableClasses, annotation: str, field: str) -> Notice:
    text = (
        f"The annotation volume.beta.kubernetes.io/storage-class says {quoted(annotation)} and "
        f"spec.storageClassName says {quoted(field)}. The annotation counts, so the class is "
        f"{quoted(annotation)}. Remove the annotation from your manifest, and keep the field."
    )
    return warning("ClassMismatch", available, text)


def default_class_applied(available: AvailableClasses, name: str, creator: str) -> Notice:
    others = [other for other in available.usable if other != name]
    text = (
        f"This claim, created by {quoted(creator)}, named no StorageClass and got the default, "
        f"{quoted(name)}."
    )
    if others:
        text += f" If you asked for another, check that it is passed on. Other classes: {listed(others)}."
    return Notice("Normal", "DefaultClassApplied", text)


def class_withdrawn(available: AvailableClasses, name: str) -> Notice:
    text = (
        f"This claim's StorageClass {quoted(name)} was removed from this cluster. The data is safe and the "
        "volume keeps working, but it cannot be resized. To grow it, copy the data to a claim "
        "of another class."
    )
    return warning("ClassWithdrawn", available, text, name)


def provisioning_failed(available: AvailableClasses, name: str, reason: str, message: str) -> Notice:
    text = (
        f"The volume for this claim is provisioned by {SUPER}, which reports {plain(reason, 64)}: "
        f"{plain(message, 600)} (class {quoted(name)}). It keeps trying. If the cause is not in your claim, "
        "show this to an administrator."
    )
    return warning("ProvisioningStalled", available, text, reason + _VARYING.sub("", message))


def provisioner_silent(available: AvailableClasses, name: str, provisioner: str, message: str) -> Notice:
    said = f" It reports: {plain(message, 400)}" if message else ""
    text = (
        f"The volume for this claim is provisioned by {SUPER}, which is still waiting for the provisioner "
        f"{quoted(provisioner)} of class {quoted(name)}.{said.rstrip('.')}{'.' * bool(said)} "
        "Ask an administrator whether that provisioner is running."
    )
    return warning("ProvisioningStalled", available, text)
