"""The stored form of a saved manifest: a ConfigMap in kube-system. Later releases must read it."""

import contextlib
import re
from collections.abc import Collection
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple, Self

import orjson
import yaml

from syncer.rules import objects
from syncer.rules.classes import copies
from syncer.rules.kinds import Kind
from syncer.rules.objects import Json

REMOVED = "class-syncer/removed"
MANIFEST_KEY = "manifest.yaml"
KEPT_FOR = 30 * 86400
MAX_SAVED = 1000
_PREFIX = "class-syncer/"
_MAX_BYTES = 2**20 - 2**14  # a ConfigMap's limit, less room for the reason
_LARGEST_YAML = 2**14


class Stage(StrEnum):
    """Each stage is stored before its step is taken, so that a removal can resume after a crash."""

    SAVED = "saved"
    SCHEDULED = "scheduled"  # the tenant has been told when the class goes
    REMOVING = "removing"
    REMOVED = "removed"  # nothing is left to do: the class has gone or was overwritten, and the tenant knows


class Saved(NamedTuple):
    config_map: str
    name: str
    uid: str
    digest: str
    stage: str
    remove_after: float
    removed_at: float  # once it is set, this ConfigMap never gets another manifest
    signature: str = ""  # shows that we set remove_after; stored under the key `seal`
    created: float = 0.0
    version: str = ""  # the ConfigMap's resourceVersion; empty until it is stored

    @classmethod
    def of(cls, config_map: Json) -> Self:
        metadata, marks = config_map["metadata"], objects.annotations(config_map)

        def text(key: str) -> str:
            return marks.get(_PREFIX + key, "")[:253]

        return cls(
            metadata["name"][:253],
            text("name"),
            text("uid"),
            text("digest"),
            text("stage"),
            _seconds(text("remove-after")),
            _seconds(text("removed-at")),
            text("seal"),
            _seconds(metadata.get("creationTimestamp") or ""),
            metadata.get("resourceVersion", "")[:64],
        )

    @property
    def is_unfinished(self) -> bool:
        return self.stage in (Stage.SAVED, Stage.SCHEDULED, Stage.REMOVING)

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
            "seal": self.signature,
        }
        fields |= {key: datetime.fromtimestamp(at, UTC).isoformat() for key, at in times.items() if at}
        return {_PREFIX + key: value for key, value in fields.items()}


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError, OverflowError):
        return min(max(datetime.fromisoformat(text).timestamp(), 0.0), 2.0**34)
    return 0.0


class Manifest(NamedTuple):
    """What the tenant wrote, without what would stop `kubectl apply`."""

    content: Json
    digest: str
    size: int

    @classmethod
    def of(cls, kind: Kind, obj: Json) -> Self:
        marks = {key: value for key, value in objects.annotations(obj).items() if key != objects.LAST_APPLIED}
        body = copies.for_create({**obj, "metadata": {**obj["metadata"], "annotations": marks}})
        version = obj.get("apiVersion") or f"{kind.group}/{kind.versions[0]}"
        content = {"apiVersion": version, "kind": kind.name, "metadata": body["metadata"]} | body
        return cls(content, objects.digest(content), len(orjson.dumps(content)))

    @property
    def fits(self) -> bool:
        return self.size <= _MAX_BYTES

    def text(self) -> str:
        """A large one is written as JSON, which is also YAML: PyYAML would block the loop for seconds."""
        if self.size > _LARGEST_YAML:
            return orjson.dumps(self.content).decode()
        return yaml.dump(self.content, Dumper=_Dumper, sort_keys=False)


class _Dumper(yaml.CSafeDumper):
    """Quotes more than usual: to kubectl, unlike PyYAML, a bare `y` or `1e3` is not text."""


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    word = len(text) > 1 and text[0].isalpha()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if word else '"')


_Dumper.add_representer(str, _represent_text)


def new_entry(name: str, uid: str, digest: str, entries: Collection[Saved]) -> Saved:
    """A new entry, whose ConfigMap's name differs from those of the class's other `entries`."""
    taken = {saved.config_map for saved in entries}
    stem = re.sub(r"[^a-z0-9.-]", "-", name[:60].lower()).strip(".-")  # a ConfigMap allows fewer names
    suffix = objects.digest([uid, digest], 8)
    while (config_map := f"removed-{stem}-{suffix}") in taken:
        suffix = objects.digest(suffix, 8)
    return Saved(config_map, name, uid, digest, Stage.SAVED, 0, 0)
