"""Reading Kubernetes objects, and the labels and annotations that class-syncer uses."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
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
# On a twin: a hash of its name and immutable fields, so that a renamed clone is not taken for it.
ALIAS_FINGERPRINT = "class-syncer/alias-fingerprint"
ALLOW_SECRETS = "class-syncer/allow-secrets"
RETIRE_ON = "class-syncer/retire-on"
SUCCESSOR = "class-syncer/successor"
# On a copy: it is no longer offered, and stays for the claims that use it.
RETIRING = "class-syncer/retiring"
# On a copy: a hash of all that was copied. It tells a change in super from a change by the tenant.
REVISION = "class-syncer/revision"
# On a copy: which keys came from super. The others are the tenant's.
COPIED_KEYS = {"labels": "class-syncer/copied-labels", "annotations": "class-syncer/copied-annotations"}
# On the copy that is offered as the default: its own name once it was made so, or the tenant's choice.
DEFAULT_CHOICE = "class-syncer/default-choice"

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def labels(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def is_deleting(obj: Json) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def deleted_at(obj: Json) -> float:
    """Its deletionTimestamp, rounded up to the next second, or 0 if that cannot be read."""
    try:
        return datetime.fromisoformat(str(obj["metadata"].get("deletionTimestamp"))).timestamp() + 1
    except (ValueError, OverflowError):
        return 0.0


def check_metadata(obj: Json) -> Json:
    """Raise TypeError unless the metadata has the types that the rules rely on."""
    metadata = obj["metadata"]
    texts = [metadata.get(key, "") for key in ("name", "generateName", "uid", "resourceVersion")]
    for part in (texts, labels(obj).values(), annotations(obj).values(), metadata.get("finalizers") or ()):
        if not {*map(type, part)} <= {str}:
            raise TypeError("metadata holds a value that is not text")
    return obj


def slim(obj: Json) -> Json:
    """Drop managedFields in place. They are bulky, and an update that omits them leaves them alone."""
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
    """An ObjectReference, as an Event needs it."""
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
