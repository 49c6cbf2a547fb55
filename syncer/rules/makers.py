"""Who made a claim. A fix has to go where the claim came from, or the claim comes back as it was."""

from syncer.rules import objects
from syncer.rules.objects import Json

PERSON = ""
STATEFUL_SET, POD, HELM = "StatefulSet", "Pod", "Helm release"  # any other maker is the kind of its owner
TEMPLATE = "claim template"  # not a claim yet: a template in a StatefulSet that is being created

# The programs in which the StatefulSet controller runs. It puts no owner on its claims by default.
_CONTROLLER_MANAGERS = ("kube-controller-manager", "k3s")


def maker_of(claim: Json) -> str:
    metadata = claim["metadata"]
    if owners := metadata.get("ownerReferences"):
        owner = next((each for each in owners if each.get("controller")), owners[0])
        return str(owner["kind"])[:64]
    if metadata.get("name", "").rpartition("-")[2].isdigit() and creator_of(claim) in _CONTROLLER_MANAGERS:
        return STATEFUL_SET
    return HELM if "meta.helm.sh/release-name" in objects.annotations(claim) else PERSON


def creator_of(claim: Json) -> str | None:
    """The field manager that created it. A restored claim has none."""
    managers = (entry.get("manager", "its creator") for entry in _entries_owning(claim, "f:accessModes"))
    return next(map(str, managers), None)


def named_its_class(claim: Json) -> bool:
    """A field that admission filled in has no entry in managedFields."""
    return bool(_entries_owning(claim, "f:storageClassName"))


def _entries_owning(claim: Json, field: str) -> list[Json]:
    entries = claim["metadata"].get("managedFields") or []
    return [entry for entry in entries if objects.dig(entry, f"fieldsV1.f:spec.{field}") is not None]
