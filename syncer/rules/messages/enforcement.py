"""What is said of a counterpart that super refuses. A private class reads the same as a missing one."""

from syncer.rules.available import AvailableClasses
from syncer.rules.claims import Claim
from syncer.rules.messages.claims import remedy
from syncer.rules.messages.text import SUPER, Notice, plain, quoted, warning

# Platforms relay this to whoever wrote the claim, and its marks may be forged. So it says nothing of any
# tenant, and names no class: the one that super filled in may be private.
REFUSAL = (
    "This claim's StorageClass, or super's default if it names none, is not offered to its cluster. "
    "See the claim's Events in that cluster."
)
UNREADABLE = "This claim is too large or too deeply nested for its StorageClass to be checked."


def refused(available: AvailableClasses, claim: Claim, name: str | None) -> Notice:
    """`name` is the class that super saw, or None if it was refused under another tenant's policy."""
    if name is None:
        why = "it has the labels or annotations by which a platform marks another cluster's claims"
        change = "Remove them"
    elif name in (claim.class_name, claim.overruled):
        why, change = f"StorageClass {quoted(name)} is not offered to this cluster", "Name another class"
    else:
        why = "its class does not reach the super cluster, whose default is not offered to this cluster"
        change = "Name a class in spec.storageClassName"
    text = (
        f"This claim gets no storage, whatever its status says, since {why}. {remedy(claim.maker, change)} "
        f"It is refused by {SUPER}."
    )
    return warning("ClassNotOffered", available, text, "refused in super")


def not_enforced(tenant: str, reason: str, cause: str) -> Notice:
    text = (
        f"Tenant {tenant} has `claims: enforce`, but super does not refuse its claims: {plain(cause, 600)}. "
        "It is treated as `claims: deny` meanwhile."
    )
    return Notice("Warning", "ClaimsNotEnforced", text, reason)
