"""Why `syncer plan` lists a step."""

from syncer.rules import aliases
from syncer.rules.messages.classes import fields
from syncer.rules.objects import Json
from syncer.rules.plan import Step

_WHY = {
    "Published": "it is offered, and missing",
    "Replaced": "an immutable field differs from super",
    "Adopted": "it is the same as the offered one, and becomes its copy",
    "Withdrawn": "it is no longer offered",
    "Retiring": "it is no longer offered, and stays for the claims that use it",
    "Removed": "it is tenant-made: saved, then removed after the grace period",
    "NotSupported": "it is tenant-made, and mode enforce would remove it",
    "NameConflict": "a tenant-made one holds this offered name",
    "RemovalBlocked": "a finalizer holds up its removal",
}


def why(step: Step) -> str:
    if step.reason == "UpgradeHeld":
        return f"the upgrade is held: {step.detail}"
    if step.reason == "RemovalBlocked" and step.detail:
        return f"it is tenant-made, and stays: {step.detail}"
    if step.reason == "SyncFailed":
        return f"it is left as it is: {step.detail}"
    return _WHY.get(step.reason or "") or f"it differs in: {fields(step.changes)}"


def why_twin(twin: Json | None) -> str:
    return f"it is an alias of {aliases.source_of(twin)}" if twin else "it is no longer an alias"
