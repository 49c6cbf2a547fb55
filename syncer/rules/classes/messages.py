"""What a tenant reads about a class, or an object of another published kind: the cause, then one remedy."""

from collections.abc import Sequence

from syncer.moments import timestamp
from syncer.rules.available import AvailableClasses
from syncer.rules.classes.copies import DEFAULT_FLAG, MARKS, Change
from syncer.rules.classes.plan import Step
from syncer.rules.objects import PUBLIC
from syncer.rules.text import Notice, closing, listed, plain, quoted, warning

_USE_OFFERED = f"Use an offered class, or ask an administrator to publish one ({PUBLIC}=true)."
TOO_LARGE_TO_SAVE = "it is too large to save first: a manifest must fit in a ConfigMap of 1 MiB"


def _title(classes: AvailableClasses, name: str) -> str:
    return f"{classes.offer.kind.name} {quoted(name)}"


def _why_not(classes: AvailableClasses) -> str:
    """Why a tenant-made class is unwanted. On some platforms it works, and only the policy forbids it."""
    traits = classes.offer.policy.traits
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


def written(classes: AvailableClasses, name: str, step: Step, config_map: str | None = None) -> Notice:
    """After the write of a step. `config_map` holds the object as it was, if the tenant's work was in it."""
    saved = f" What you had is saved. {_recover(config_map)}" if config_map else ""
    title, changed = _title(classes, name), fields(step.changes)
    kind = classes.offer.kind
    is_class, is_default = kind.is_storage_class, step.body is not None and kind.is_default(step.body)
    match step.reason:
        case "Published":
            text = f"{title} {_arrival(classes, name)}{' It is the default.' * is_default}"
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
            return warning("Restored", classes, text)
        case "Withdrawn":
            effect = " Existing volumes keep their data; new claims need another class." * is_class
            text = f"{title} was removed: it is no longer offered by the super cluster.{effect}{saved}"
            return warning("Withdrawn", classes, text)
        case _:
            text = f"{title} {_update(step, is_default, changed)}"
    return Notice("Normal", str(step.reason), text + saved)


def _arrival(classes: AvailableClasses, name: str) -> str:
    if not classes.offer.kind.is_storage_class:
        return "is now available, from the super cluster."
    if classes.lacks_driver(name):
        return (
            f"was copied from the super cluster, but no node here runs its driver, "
            f"{plain(classes.provisioner(name))}. Claims on it wait until one does."
        )
    return f"is now available, from the super cluster. Ask for it in a claim with storageClassName: {name}."


def _update(step: Step, is_default: bool, changed: str) -> str:
    visible = [change for change in step.changes if change[1] not in MARKS]
    if visible != [DEFAULT_FLAG]:
        what = f": {changed}" if visible else ""  # the platform's own syncer may have made the change first
        return f"was updated to match the super cluster{what}. You need do nothing."
    if is_default:
        return "is now the default, so it is used where none is named."
    why = f"your own {quoted(step.detail)} is" if step.detail else "the default has changed"
    return f"is no longer the default, because {why}. You can still ask for it by name."


def lasting_notice(
    classes: AvailableClasses, name: str, step: Step, finalizers: Sequence[str] = ()
) -> Notice:
    """For a step that writes nothing."""
    title = _title(classes, name)
    match step.reason:
        case "NotSupported":
            text = f"{title} stays, but is not supported. {_why_not(classes)} {_USE_OFFERED}"
        case "NameConflict":
            text = (
                f"{title} was made here, and blocks the offered one of that name. {_unblock(classes, name)}"
            )
            return warning("NameConflict", classes, text, step.detail or "", but=name)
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
            return left_as_it_is(classes, name, step.detail or "")
        case "RemovalBlocked" if step.detail:
            return kept_by_claims(classes, name, step.detail)
        case _:
            return blocked_by_finalizers(classes, name, finalizers)
    return warning(str(step.reason), classes, text, step.detail or "")


def _unblock(classes: AvailableClasses, name: str) -> str:
    """It never advises deleting a class that may work."""
    offer, found = classes.offer, classes.present.get(name)
    if not (offer.kind.is_storage_class and offer.policy.traits.own_classes_work):
        return "Delete yours to get it."
    if found and offer.lacks_driver(found.provisioner):
        return f"No node here runs its driver, {plain(found.provisioner)}. Start that, or rename yours."
    return "Claims get yours. To have both, give yours another name."


def blocked_by_finalizers(classes: AvailableClasses, name: str, finalizers: Sequence[str]) -> Notice:
    # The finalizers of other kinds are Kubernetes' own, and protect objects that are in use.
    advice = (
        f"Let their owner finish, or remove them with `kubectl edit storageclass {plain(name)}`."
        if classes.offer.kind.is_storage_class
        else "It goes when the objects that use it have gone."
    )
    text = f"{_title(classes, name)} is being deleted, but its finalizers hold it: {listed(finalizers, 3)}."
    return warning("RemovalBlocked", classes, f"{text} {advice}", "finalizers")


def kept_by_claims(classes: AvailableClasses, name: str, why: str) -> Notice:
    text = (
        f"{_title(classes, name)} is not offered here, and stays only because {why}. It is removed once no "
        f"bound claim uses it. {_why_not(classes)} Use an offered class for new claims."
    )
    return warning("RemovalBlocked", classes, text, why)


def removal_blocked(classes: AvailableClasses, name: str, why: str) -> Notice:
    text = f"{_title(classes, name)} should be removed, and stays because {why}. You can delete it yourself."
    return warning("RemovalBlocked", classes, text, why[:20])


def why_preserved(classes: AvailableClasses, name: str) -> str:
    """Stored beside the manifest of an object that is overwritten or withdrawn."""
    return (
        f"This is {_title(classes, name)} as you had it, before class-syncer brought it in line with the "
        f"super cluster. {closing(classes)}"
    )


def why_saved(classes: AvailableClasses, name: str) -> str:
    """Stored beside the manifest of a tenant-made class."""
    problem = f"{_title(classes, name)} is not offered as you wrote it."
    return f"{problem} {_why_not(classes)} {_USE_OFFERED} {closing(classes)}"


def removal_scheduled(classes: AvailableClasses, name: str, config_map: str, when: float) -> Notice:
    fate = "replaced by the offered class of that name" if name in classes.offer.objects else "removed"
    at = timestamp(when)
    text = f"{_title(classes, name)} will be {fate} at {at}. {_why_not(classes)} {_recover(config_map)}"
    return warning("RemovalScheduled", classes, text)


def removed(classes: AvailableClasses, name: str, config_map: str) -> Notice:
    text = f"{_title(classes, name)} was removed. {_why_not(classes)} {_USE_OFFERED} {_recover(config_map)}"
    return warning("Removed", classes, text)


def deleted_by_another(classes: AvailableClasses, name: str, config_map: str) -> Notice:
    text = (
        f"{_title(classes, name)} was deleted, and not by class-syncer. If nobody here did it, the "
        f"platform's own syncer did. {_why_not(classes)} {_recover(config_map)}"
    )
    return warning("Removed", classes, text)


def left_as_it_is(classes: AvailableClasses, name: str, why: str) -> Notice:
    text = (
        f"{_title(classes, name)} is no longer kept in line with the super cluster, because "
        f"{plain(why, 400)}. Delete it to get a fresh copy."
    )
    return warning("SyncFailed", classes, text, why[:20])


def over_limit(classes: AvailableClasses, name: str, limit: int) -> Notice:
    text = (
        f"{_title(classes, name)} is offered, and cannot be copied here: this cluster has reached the limit "
        f"of {limit:,} objects of that kind. Delete some that you do not need."
    )
    return Notice("Warning", "OverLimit", text)


def contested(classes: AvailableClasses, kind: str, name: str) -> Notice:
    text = (
        f"Something keeps undoing class-syncer's work on {kind} {quoted(name)}, so it has slowed down. "
        "Look for an operator, a webhook or a GitOps tool that manages it."
    )
    return warning("Contested", classes, text)


def sync_failed(classes: AvailableClasses, name: str, answer: str) -> Notice:
    text = (
        f"{_title(classes, name)} cannot be brought in line with the super cluster: this cluster refuses it "
        f"with {plain(answer, 400)}. Let class-syncer's change through; it is tried again."
    )
    return warning("SyncFailed", classes, text)


def refuse_class(classes: AvailableClasses, name: str) -> str:
    problem, remedy = "is not offered here.", _USE_OFFERED
    if name in classes.offer.objects:
        problem, remedy = "differs from the offered class of that name.", "Leave yours out, and use that one."
    return f"{_title(classes, name)} {problem} {_why_not(classes)} {remedy} {closing(classes)}"


def refuse_change(
    classes: AvailableClasses, name: str, changes: Sequence[Change], own_default: str | None
) -> str:
    if DEFAULT_FLAG not in changes:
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
    return f"{_title(classes, name)} {why} {closing(classes)}"


def rejected(user: str, verb: str, refusal: str) -> Notice:
    return Notice("Warning", "Rejected", f"Refused a request by {quoted(user)} to {verb} it. {refusal}")


def will_come_back(name: str) -> str:
    return f"StorageClass {quoted(name)} is a copy kept by the super cluster, and will come back."


def will_be_aligned(name: str, changes: Sequence[Change]) -> str:
    return (
        f"StorageClass {quoted(name)} is offered by the super cluster, whose values will replace yours: "
        f"{fields(changes)}."
    )
