"""The stored form of a saved manifest: a ConfigMap in kube-system. Later releases must read it."""

import contextlib
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple, Self

import yaml

from syncer.rules import copies, objects
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import Json

REMOVED = "class-syncer/removed"
MANIFEST_KEY = "manifest.yaml"
KEPT_FOR = 30 * 86400
MAX_SAVED = 1000
_PREFIX = "class-syncer/"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Stage(StrEnum):
    """Each is written before the step that it announces, so that a crash leaves a state to go on from."""

    SAVED = "saved"
    SCHEDULED = "scheduled"  # the tenant has been told when
    REMOVING = "removing"
    REMOVED = "removed"  # and the tenant has been told so


class Saved(NamedTuple):
    config_map: str
    name: str
    uid: str
    digest: str
    stage: str
    remove_after: float
    removed_at: float  # stays when the same manifest is applied, and saved, again
    seal: str = ""  # of remove_after
    created: float = 0.0

    @classmethod
    def of(cls, config_map: Json) -> Self:
        metadata, marks = config_map["metadata"], objects.annotations(config_map)

        def text(key: str) -> str:
            return marks.get(_PREFIX + key, "")[:253]

        return cls(
            metadata["name"],
            text("name"),
            text("uid"),
            text("digest"),
            text("stage"),
            _seconds(text("remove-after")),
            _seconds(text("removed-at")),
            text("seal"),
            _seconds(metadata.get("creationTimestamp") or ""),
        )

    @property
    def expires(self) -> float:
        return (max(self.remove_after, self.removed_at) or self.created) + KEPT_FOR

    def marks(self) -> dict[str, str]:
        times = {"remove-after": self.remove_after, "removed-at": self.removed_at}
        fields = {
            "name": self.name,
            "uid": self.uid,
            "digest": self.digest,
            "stage": str(self.stage),
            "seal": self.seal,
        }
        fields |= {key: datetime.fromtimestamp(at, UTC).isoformat() for key, at in times.items() if at}
        return {_PREFIX + key: value for key, value in fields.items()}


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError, OverflowError):
        return min(max(datetime.fromisoformat(text).timestamp(), 0.0), 2.0**34)
    return 0.0


def manifest_of(obj: Json) -> Json:
    """What the tenant wrote, without what would stop `kubectl apply`."""
    body = copies.for_create(obj)
    marks = {key: value for key, value in objects.annotations(body).items() if key != _LAST_APPLIED}
    metadata = copies.for_create({"metadata": {**body["metadata"], "annotations": marks}})["metadata"]
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": metadata,
        **STORAGE_CLASS.spec(body),
    }


class _Dumper(yaml.CSafeDumper):
    """Quotes more than usual: to kubectl, unlike PyYAML, a bare `y` or `1e3` is not text."""


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    word = len(text) > 1 and text[0].isalpha()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if word else '"')


_Dumper.add_representer(str, _represent_text)


def to_yaml(manifest: Json) -> str:
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False)


def config_map_name(name: str, uid: str, digest: str) -> str:
    return f"removed-{name[:60].rstrip('.-')}-{objects.digest([uid, digest], 8)}"
