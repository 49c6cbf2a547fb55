"""What a tenant reads about a class, or an object of another published kind: the cause, then one remedy."""

from collections.abc import Sequence
from datetime import UTC, datetime

from syncer.rules.available import AvailableClasses
from syncer.rules.classes.copies import MARKS, Change
from syncer.rules.classes.plan import Step
from syncer.rules.objects import PUBLIC
from syncer.rules.text import Choices, Notice, closing, listed, offer_of, plain, quoted, warning

_USE_OFFERED = f"Use an offered class, or ask an administrator to publish one ({PUBLIC}=true)."


def _title(offer: Choices, name: str) -> str:
    return f"{offer_of(offer).kind.name} {quoted(name)}"


def _why_not(offer: Choices) -> str:
    """Why a tenant-made class is unwanted. On some platforms it works, and only the policy forbids it."""
    traits = offer_of(offer).policy.traits
    if traits.own_nodes:
        return "This cluster's policy allows a class made here only if a node runs its CSI driver."
    if traits.own_classes_work or traits.own_volumes_work:
        return "This cluster's policy allows only offered classes."
    return "Volumes are provisioned by the super cluster, so a class made here cannot work."


def fields(changes: Sequence[Change]) -> str:
    words = {"labels": "label {}", "annotations": "annotation {}", "default": "being the default"}
    shown = [change for change in changes if change[1] not in MARKS] or changes
    return listed([words.get(section, "{}").format(key) for section, key in shown], 5)


def _recover(config_map: str) -> str:
    command = f"kubectl -n kube-system get configmap {config_map} -o jsonpath='{{.data.manifest\\.yaml}}'"
    return f"Get its manifest back with `{command}`."


def written(offer: Choices, name: str, step: Step, config_map: str | None = None) -> Notice:
    """After the write of a step. `config_map` holds the object as it was, if the tenant's work was in it."""
    saved = f" What you had is saved. {_recover(config_map)}" if config_map else ""
    title, changed = _title(offer, name), fields(step.changes)
    is_class = offer_of(offer).kind.is_storage_class
    is_default = step.body is not None and offer_of(offer).kind.is_default(step.body)
    match step.reason:
        case "Published":
            text = f"{title} {_arrival(offer, name)}{' It is the default.' * is_default}"
        case "Replaced":
            text = f"{title} was recreated: the super cluster changed a field that cannot be edited."
            text += " Existing volumes are not affected; new ones get the new settings." * is_class
        case "Adopted":
            text = f"{title} matches one that the super cluster offers, and now follows it."
            text += f" This changed: {changed}." if saved else " You need do nothing."
        case "Restored":
            what = f"changed here ({changed})" if step.changes else "deleted here"
            text = (
                f"{title} was {what} and has been put back: it is a copy kept by the super cluster. "
                f"Ask an administrator for such a change.{saved}"
            )
            return warning("Restored", offer, text)
        case "Withdrawn":
            effect = " Existing volumes keep their data; new claims need another class." * is_class
            text = f"{title} was removed: it is no longer offered by the super cluster.{effect}{saved}"
            return warning("Withdrawn", offer, text)
        case _:
            text = f"{title} {_update(step, is_default, changed)}"
    return Notice("Normal", str(step.reason), text + saved)


def _arrival(offer: Choices, name: str) -> str:
    if not offer_of(offer).kind.is_storage_class:
        return "is now available, from the super cluster."
    if isinstance(offer, AvailableClasses) and offer.lacks_driver(name):
        return (
            f"was copied from the super cluster, but no node here runs its driver, "
            f"{plain(offer.provisioner(name))}. Claims on it wait until one does."
        )
    return f"is now available, from the super cluster. Ask for it in a claim with storageClassName: {name}."


def _update(step: Step, is_default: bool, changed: str) -> str:
    visible = [change for change in step.changes if change[1] not in MARKS]
    if visible != [("default", "")]:  # with none, the platform's own syncer made the change before us
        return (
            f"was updated to match the super cluster{f': {changed}' if visible else ''}. You need do nothing."
        )
    if is_default:
        return "is now the default, so it is used where none is named."
    why = f"your own {quoted(step.detail)} is" if step.detail else "the default has changed"
    return f"is no longer the default, because {why}. You can still ask for it by name."


def lasting_notice(offer: Choices, name: str, step: Step, finalizers: Sequence[str] = ()) -> Notice:
    """For a step that writes nothing."""
    title = _title(offer, name)
    match step.reason:
        case "NotSupported":
            text = f"{title} stays, but is not supported. {_why_not(offer)} {_USE_OFFERED}"
        case "NameConflict":
            text = f"{title} was made here, and blocks the offered one of that name. {_unblock(offer, name)}"
            return warning("NameConflict", offer, text, step.detail or "", but=name)
        case "Withdrawn":
            text = (
                f"{title} is no longer offered by the super cluster. It stays, but gets no more upgrades. "
                "Delete it when you no longer need its objects."
            )
        case "UpgradeHeld":
            text = (
                f"{title} was not upgraded: your objects could lose data, because "
                f"{plain(step.detail or '')}. To get the new definition, back up your objects and "
                "delete this one."
            )
        case "SyncFailed":
            return left_as_it_is(offer, name, step.detail or "")
        case "RemovalBlocked" if step.detail:
            return kept_by_claims(offer, name, step.detail)
        case _:
            return blocked_by_finalizers(offer, name, finalizers)
    return warning(str(step.reason), offer, text, step.detail or "")


def _unblock(choices: Choices, name: str) -> str:
    """It never advises deleting a class that may work."""
    offer = offer_of(choices)
    if not (offer.kind.is_storage_class and offer.policy.traits.own_classes_work):
        return "Delete yours to get it."
    found = choices.present.get(name) if isinstance(choices, AvailableClasses) else None
    if found and offer.lacks_driver(found.provisioner):
        return f"No node here runs its driver, {plain(found.provisioner)}. Start that, or rename yours."
    return "Claims get yours. To have both, give yours another name."


def blocked_by_finalizers(offer: Choices, name: str, finalizers: Sequence[str]) -> Notice:
    # The finalizers of other kinds are Kubernetes' own, and protect objects that are in use.
    advice = (
        f"Let their owner finish, or remove them with `kubectl edit storageclass {plain(name)}`."
        if offer_of(offer).kind.is_storage_class
        else "It goes when the objects that use it have gone."
    )
    text = f"{_title(offer, name)} is being deleted, but its finalizers hold it: {listed(finalizers, 3)}."
    return warning("RemovalBlocked", offer, f"{text} {advice}", "finalizers")


def kept_by_claims(offer: Choices, name: str, why: str) -> Notice:
    text = (
        f"{_title(offer, name)} is not offered here, and stays only because {why}. It is removed once no "
        f"bound claim uses it. {_why_not(offer)} Use an offered class for new claims."
    )
    return warning("RemovalBlocked", offer, text, why)


def removal_blocked(offer: Choices, name: str, why: str) -> Notice:
    text = f"{_title(offer, name)} should be removed, and stays because {why}. You can delete it yourself."
    return warning("RemovalBlocked", offer, text, why[:20])


def save_failed(error: str) -> str:
    return f"nothing is removed without a saved manifest and a notice, which failed ({plain(error, 400)})"


def delete_refused(answer: str) -> str:
    return f"this cluster refuses a request that its removal needs ({plain(answer, 400)})"


def archive_full(limit: int) -> str:
    return (
        f"the limit of {limit:,} saved manifests is reached; delete some of the ConfigMaps "
        "labelled class-syncer/removed=true in kube-system"
    )


def too_large_to_save() -> str:
    return "it is too large to save first: a manifest must fit in a ConfigMap of 1 MiB"


def why_preserved(offer: Choices, name: str) -> str:
    return (
        f"This is {_title(offer, name)} as you had it, before class-syncer brought it in line with the "
        f"super cluster. {closing(offer)}"
    )


def why_saved(offer: Choices, name: str) -> str:
    problem = f"{_title(offer, name)} is not offered as you wrote it."
    return f"{problem} {_why_not(offer)} {_USE_OFFERED} {closing(offer)}"


def removal_scheduled(offer: Choices, name: str, config_map: str, when: float) -> Notice:
    fate = "replaced by the offered class of that name" if name in offer_of(offer).objects else "removed"
    at = datetime.fromtimestamp(when, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    text = f"{_title(offer, name)} will be {fate} at {at}. {_why_not(offer)} {_recover(config_map)}"
    return warning("RemovalScheduled", offer, text)


def removed(offer: Choices, name: str, config_map: str) -> Notice:
    text = f"{_title(offer, name)} was removed. {_why_not(offer)} {_USE_OFFERED} {_recover(config_map)}"
    return warning("Removed", offer, text)


def deleted_by_another(offer: Choices, name: str, config_map: str) -> Notice:
    text = (
        f"{_title(offer, name)} was deleted, and not by class-syncer. If nobody here did it, the platform's "
        f"own syncer did. {_why_not(offer)} {_recover(config_map)}"
    )
    return warning("Removed", offer, text)


def left_as_it_is(offer: Choices, name: str, why: str) -> Notice:
    text = (
        f"{_title(offer, name)} is no longer kept in line with the super cluster, because {plain(why, 400)}. "
        "Delete it to get a fresh copy."
    )
    return warning("SyncFailed", offer, text, why[:20])


def over_limit(offer: Choices, name: str, limit: int) -> Notice:
    text = (
        f"{_title(offer, name)} is offered, and cannot be copied here: this cluster has reached the limit "
        f"of {limit:,} objects of that kind. Delete some that you do not need."
    )
    return Notice("Warning", "OverLimit", text)


def contested(offer: Choices, kind: str, name: str) -> Notice:
    text = (
        f"Something keeps undoing class-syncer's work on {kind} {quoted(name)}, so it has slowed down. "
        "Look for an operator, a webhook or a GitOps tool that manages it."
    )
    return warning("Contested", offer, text)


def sync_failed(offer: Choices, name: str, answer: str) -> Notice:
    text = (
        f"{_title(offer, name)} cannot be brought in line with the super cluster: this cluster refuses it "
        f"with {plain(answer, 400)}. Let class-syncer's change through; it is tried again."
    )
    return warning("SyncFailed", offer, text)


def refuse_class(offer: Choices, name: str) -> str:
    problem, remedy = "is not offered here.", _USE_OFFERED
    if name in offer_of(offer).objects:
        problem, remedy = "differs from the offered class of that name.", "Leave yours out, and use that one."
    return f"{_title(offer, name)} {problem} {_why_not(offer)} {remedy} {closing(offer)}"


def refuse_change(offer: Choices, name: str, changes: Sequence[Change], own_default: str | None) -> str:
    if ("default", "") not in changes:
        why = (
            f"cannot be changed here: {fields(changes)}. It is a copy kept by the super cluster, and takes "
            "only labels and annotations of your own. Ask an administrator for this change."
        )
    elif own_default:
        why = f"cannot be the default while your own {quoted(own_default)} is. Unset that one first."
    else:
        why = (
            "cannot change which class is the default: the super cluster chooses it. Name the class in your "
            "claims, or ask an administrator to turn on tenantChoosesDefault."
        )
    return f"{_title(offer, name)} {why} {closing(offer)}"


def rejected(user: str, operation: str, refusal: str) -> Notice:
    return Notice("Warning", "Rejected", f"Refused a request by {quoted(user)} to {operation}. {refusal}")


def will_come_back(name: str) -> str:
    return f"StorageClass {quoted(name)} is a copy kept by the super cluster, and will come back."


def will_be_aligned(name: str, changes: Sequence[Change]) -> str:
    return (
        f"StorageClass {quoted(name)} is offered by the super cluster, whose values will replace yours: "
        f"{fields(changes)}."
    )
