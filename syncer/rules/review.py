"""The request of an AdmissionReview, parsed. Anyone in a tenant can send one, in any shape."""

from typing import NamedTuple, Self

from syncer.rules import objects
from syncer.rules.claims import Claim
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import Json

CLAIM = "PersistentVolumeClaim"


class Review(NamedTuple):
    uid: str
    kind: str
    is_create: bool
    is_dry_run: bool
    user: str
    namespace: str
    field_manager: str
    new: Json | None
    old: Json | None
    claim: Claim | None  # a new claim

    @classmethod
    def of(cls, request: Json) -> Self:
        """A request of the wrong shape raises what `parsing()` expects."""

        def text(path: str) -> str:
            return "" + (objects.dig(request, path) or "")

        kind, is_create = "" + request["kind"]["kind"], request["operation"] == "CREATE"
        new, old = (
            request.get(key) and objects.check_metadata(request[key]) for key in ("object", "oldObject")
        )
        if kind == STORAGE_CLASS.name:
            for obj in filter(None, (new, old)):
                objects.digest([objects.name_of(obj), STORAGE_CLASS.spec(obj)])  # raises if nested too deeply
        return cls(
            "" + request["uid"],
            kind,
            is_create,
            bool(request.get("dryRun")),
            text("userInfo.username") or "an unknown user",
            text("namespace") or "default",
            text("options.fieldManager"),
            new or None,
            old or None,
            Claim.of(request["object"]) if kind == CLAIM and is_create else None,
        )
