"""Reading Kubernetes objects, and the labels and annotations that mean something here."""

import hashlib
from collections.abc import Mapping
from typing import Any

import orjson

from syncer.settings import Selector

Json = dict[str, Any]

PUBLIC = "tenancy.x-k8s.io/super.public"
MANAGED = "class-syncer/managed"
FINGERPRINT = "class-syncer/fingerprint"
ALIASES = "class-syncer/aliases"
ALIAS = "class-syncer/alias"
ALIAS_OF = "class-syncer/alias-of"
# On a copy: a hash of all that was copied. It tells a change in super from a change by the tenant.
REVISION = "class-syncer/revision"
# On a copy: which keys came from super. The others are the tenant's.
COPIED_KEYS = {"labels": "class-syncer/copied-labels", "annotations": "class-syncer/copied-annotations"}
# On the copy that is offered as the default: its own name once it was made so, or the tenant's choice.
DEFAULT_CHOICE = "class-syncer/default-choice"

# Each platform puts one of these on what it reflects from a tenant into super.
VCLUSTER_OWNER = "vcluster.loft.sh/managed-by"
K3K_OWNER = "k3k.io/clusterName"
VIRTUALCLUSTER_OWNER = "tenancy.x-k8s.io/cluster"


def labels(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def is_deleting(obj: Json) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def is_reflected(obj: Json) -> bool:
    """A tenant wrote it, and chose its other labels."""
    return (
        VCLUSTER_OWNER in labels(obj) or K3K_OWNER in labels(obj) or VIRTUALCLUSTER_OWNER in annotations(obj)
    )


def slim(obj: Json) -> Json:
    """Drop, in place, the bulk that no decision reads. An update that omits it leaves it alone."""
    obj["metadata"].pop("managedFields", None)
    return obj


def as_text(obj: Json, largest: int) -> bytes | None:
    """The slim object as JSON, which takes a fifth of the memory of its dicts. None if it is too large."""
    text = orjson.dumps(slim(obj))
    return bytes(memoryview(text)) if len(text) <= largest else None  # orjson over-allocates


def dig(obj: Any, path: str) -> Any:
    for step in path.split("."):
        obj = obj.get(step) if isinstance(obj, dict) else None
    return obj


def digest(value: object, length: int = 16) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:length]


def reference(api_version: str, kind: str, name: str, uid: str = "", namespace: str = "") -> Json:
    """What an Event is about."""
    fields = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "namespace": namespace}
    return {key: value for key, value in fields.items() if value}


def selects(selector: Selector, found: Mapping[str, str]) -> bool:
    if any(found.get(key) != value for key, value in selector.match_labels.items()):
        return False
    for rule in selector.match_expressions:
        holds = found.get(rule.key) in rule.values if rule.values else rule.key in found
        if holds != (rule.operator in ("In", "Exists")):
            return False
    return True
