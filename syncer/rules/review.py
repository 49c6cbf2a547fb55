"""The request of an AdmissionReview, parsed. Anyone in a tenant can send one, in any shape."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import orjson

from syncer.rules import objects
from syncer.rules.claims import Claim
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.messages.claims import Maker
from syncer.rules.objects import Json

CLAIM, STATEFUL_SET = "PersistentVolumeClaim", "StatefulSet"
_MOST_TEMPLATES = 20


class Template(NamedTuple):
    """A claim template of a StatefulSet."""

    name: str
    claim: Claim
    replicas: int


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
    templates: tuple[Template, ...] = ()  # of a new StatefulSet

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
                orjson.dumps([objects.name_of(obj), STORAGE_CLASS.spec(obj)])  # raises if nested too deeply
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
            tuple(_templates(request["object"]["spec"])) if kind == STATEFUL_SET and is_create else (),
        )


def _templates(spec: Json) -> Iterator[Template]:
    replicas = min(max(int(spec.get("replicas", 1)), 0), 2**31)
    for template in (spec.get("volumeClaimTemplates") or [])[:_MOST_TEMPLATES]:
        written = objects.check_metadata({"metadata": template.get("metadata") or {}})
        if claim := Claim.of({**written, "spec": template.get("spec") or {}}):
            yield Template(
                written["metadata"].get("name", ""), claim._replace(maker=Maker.TEMPLATE), replicas
            )
