"""The switches in a vcluster's config.yaml that decide how its classes behave."""

import codecs
import functools
import re
from typing import NamedTuple

from syncer import yamltext

_PRIVATE_NODES = "privateNodes.enabled"
_TO_HOST = {
    "StorageClass": "sync.toHost.storageClasses.enabled",
    "PriorityClass": "sync.toHost.priorityClasses.enabled",
}
_FROM_HOST = "sync.fromHost.storageClasses.enabled"
_SELECTOR = "sync.fromHost.storageClasses.selector"
_VOLUMES = "sync.toHost.persistentVolumes.enabled"
_SNAPSHOTS = "sync.toHost.volumeSnapshots.enabled"  # gone since 0.36
_CLAIMS = "sync.toHost.persistentVolumeClaims.enabled"
_SCHEDULERS = (
    "controlPlane.distro.k8s.scheduler.enabled",
    "controlPlane.advanced.virtualScheduler.enabled",
    "sync.toHost.pods.hybridScheduling.enabled",
)
_NAMESPACES = ("sync.toHost.namespaces.enabled", "experimental.multiNamespaceMode.enabled")
_TARGET_NAMESPACE = "experimental.syncSettings.targetNamespace"  # gone since 0.29
_PATHS = (
    *(_PRIVATE_NODES, _FROM_HOST, _VOLUMES, _SNAPSHOTS, _CLAIMS, _TARGET_NAMESPACE),
    *(f"{_SELECTOR}.matchLabels", f"{_SELECTOR}.matchExpressions"),
    *_TO_HOST.values(),
    *_SCHEDULERS,
    *_NAMESPACES,
)
_KEYS = "|".join(sorted({key for path in _PATHS for key in path.split(".")}))
# A YAML key that is in none of `_PATHS`, with the lines under it: indented, list items, blank or comments.
_OTHER_BLOCK = re.compile(
    rf"^( *)(?!(?:{_KEYS}):)\w[\w./-]*:(?: .*)?\n(?:\1(?: |- ).*\n|(?:#.*)?\n)*".encode(), re.MULTILINE
)
_SMALL, _MOST_BYTES, _MOST_LINES = 2**10, 2**15, 20_000
# vcluster reads YAML 1.1.
_TRUE, _FALSE = ("true", "yes", "on", "y"), ("false", "no", "off", "n")


class Config(NamedTuple):
    """The defaults are vcluster's."""

    private_nodes: bool = False
    to_host: frozenset[str] = frozenset()  # kinds that it copies from the tenant into super
    classes_from_host: bool = False
    selects_classes: bool = False  # that sync has a selector
    syncs_volumes: bool = False
    syncs_snapshots: bool = False
    namespace_sync: str = ""  # the switch that spreads its claims over other namespaces of super, if on
    target_namespace: str = ""

    def claims_elsewhere(self, namespace: str) -> str | None:
        """The setting that takes its claims out of the vcluster's own namespace."""
        is_moved = self.target_namespace not in ("", namespace)
        return self.namespace_sync or (_TARGET_NAMESPACE if is_moved else None)

    @property
    def own_storage(self) -> str | None:
        """The setting that lets the tenant define storage in super."""
        if "StorageClass" in self.to_host:
            return _TO_HOST["StorageClass"]
        return _VOLUMES if self.syncs_volumes else None


class BadConfig(Exception):
    """The text names the place and never quotes a value, which may be a credential."""


def parse(text: bytes) -> Config:
    """Helm writes out all of the chart's values, which take 8 ms to parse.

    So the blocks that do not matter are cut first. What is left is alike for most vclusters, and is cached.
    """
    text = text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    if text.count(b"\n") > _MOST_LINES:
        raise BadConfig(f"it has more than {_MOST_LINES:,} lines")
    is_block_style = text.startswith(b"sync:") or b"\nsync:" in text
    if len(text) > _SMALL and is_block_style:
        short = _OTHER_BLOCK.sub(b"", text + b"\n")
        if b"*" not in short:  # an alias needs its anchor, which may have been cut
            text = short
    if len(text) > _MOST_BYTES:
        raise BadConfig(f"it is over {_MOST_BYTES // 1024} KiB, and not in the style that Helm writes")
    return _read(text)


@functools.lru_cache(maxsize=128)
def _read(text: bytes) -> Config:
    try:
        values = yamltext.load(text)
    except yamltext.BadYaml:
        raise BadConfig("it is not valid YAML") from None  # blocks were cut, so line numbers would mislead
    if _is_on(values, _PRIVATE_NODES):  # then vcluster syncs nothing, in either direction
        return Config(private_nodes=True)
    to_host = frozenset(kind for kind, path in _TO_HOST.items() if _is_on(values, path))
    if _value(values, _FROM_HOST) in ("auto", None):
        has_scheduler = any(_is_on(values, path) for path in _SCHEDULERS)
        from_host = has_scheduler and _is_on(values, _CLAIMS, default=True) and "StorageClass" not in to_host
    else:
        from_host = _is_on(values, _FROM_HOST)
    selector = _value(values, _SELECTOR)
    # The labels under `matchLabels` may have been cut, so only what is written as empty counts as empty.
    has_selector = isinstance(selector, dict) and any(part not in ({}, []) for part in selector.values())
    return Config(
        to_host=to_host,
        classes_from_host=from_host,
        selects_classes=from_host and has_selector,
        syncs_volumes=_is_on(values, _VOLUMES),
        syncs_snapshots=_is_on(values, _SNAPSHOTS),
        namespace_sync=next((path for path in _NAMESPACES if _is_on(values, path)), ""),
        target_namespace=_name(values, _TARGET_NAMESPACE),
    )


def _value(values: object, path: str) -> object:
    for key in path.split("."):
        if values is None:
            return None
        if not isinstance(values, dict):
            raise BadConfig(f"what should hold {path} is not a mapping")
        values = values.get(key)
    return values


def _name(values: object, path: str) -> str:
    value = _value(values, path)
    if isinstance(value, dict | list):
        raise BadConfig(f"{path} is not a name")
    return "" if value is None else str(value)[:64]


def _is_on(values: object, path: str, default: bool = False) -> bool:
    value = _value(values, path)
    if value is None:
        return default
    if not isinstance(value, str | bool) or (word := str(value).lower()) not in _TRUE + _FALSE:
        raise BadConfig(f"{path} is neither true nor false")
    return word in _TRUE
