"""What every platform module provides."""

import abc
import base64
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from yarl import URL

from syncer.kube.client import Json
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.policy import Traits
from syncer.source.watches import Watches


@dataclass(frozen=True)
class Registration:
    id: str
    about: Json  # a reference to the registering object
    path: str  # and its place in super's API
    labels: Mapping[str, str] | None  # None while unknown
    kubeconfig: bytes | None = field(repr=False)  # None while it is being read, or with a problem
    problem: str | None = None
    traits: Traits = field(default_factory=Traits)
    asleep: bool = False
    leaving: bool = False  # its object is being deleted
    claim_scope: str | None = None  # equal to the `claim_scope` of its claims' counterparts
    correct_server: Callable[[URL], URL] = field(default=lambda url: url, compare=False)


class ClaimOrigin(NamedTuple):
    """The tenant's claim that a claim in super stands for."""

    claim_scope: str
    key: str
    uid: str | None


class Platform(abc.ABC):
    has_counterparts: ClassVar = False

    def __init__(self, watches: Watches, namespace: str, changed: Callable[..., None]) -> None:
        self._watches, self._namespace, self._changed = watches, namespace, changed
        self.informers: set[Informer[Any]] = set()
        self._essential: list[Informer[Any]] = []
        self.start()

    @abc.abstractmethod
    def start(self) -> None: ...

    @abc.abstractmethod
    def registrations(self) -> Iterator[Registration]: ...

    @staticmethod
    def origin_of(claim: Json) -> ClaimOrigin | None:
        """Judged by the claim's namespace in super first: its annotations may be a tenant's."""
        return None

    @property
    def is_current(self) -> bool:
        return all(informer.is_current for informer in self._essential)

    def watch(
        self, collection: Collection, keep: Callable[[Json], Json | None], *, optional: bool = False
    ) -> Informer[Json]:
        def project(obj: Json) -> Json | None:
            return None if objects.is_reflected(obj) else keep(obj)

        informer = self._watches.start(collection, project, self._changed, self._changed, optional=optional)
        self.informers.add(informer)
        if not optional:
            self._essential.append(informer)
        return informer

    def unwatch(self, informer: Informer[Json]) -> None:
        self.informers.remove(informer)
        self._watches.stop(informer)


def identity(obj: Json, **more: object) -> Json:
    """Without the version, so that a change that does not matter here is no change."""
    metadata = {key: obj["metadata"].get(key) for key in ("name", "namespace", "uid", "labels")}
    return {"metadata": metadata, "deleting": objects.is_deleting(obj), **more}


def secret_with(*keys: str) -> Callable[[Json], Json]:
    """Keep only these keys of a Secret, decoded."""

    def project(secret: Json) -> Json:
        data = secret.get("data") or {}
        owners = [(owner["kind"], owner["name"]) for owner in secret["metadata"].get("ownerReferences") or []]
        return identity(
            secret, owners=owners, data={key: base64.b64decode(data[key]) for key in keys if key in data}
        )

    return project


def kubeconfig_in(secret: Json, key: str) -> tuple[bytes | None, str | None]:
    """The kubeconfig, or else the problem."""
    if key in secret["data"]:
        return secret["data"][key], None
    return None, f"Secret {secret['metadata']['namespace']}/{secret['metadata']['name']} has no key {key!r}"


def register(
    obj: Json, api_version: str, kind: str, name: str, found: tuple[bytes | None, str | None], **more: Any
) -> Registration:
    """The tenant `name`, registered by `obj`."""
    own_name, namespace, uid = (obj["metadata"][key] for key in ("name", "namespace", "uid"))
    path = f"/api{'s' * ('/' in api_version)}/{api_version}/namespaces/{namespace}/{kind.lower()}s/{own_name}"
    about = objects.reference(api_version, kind, own_name, uid, namespace)
    more = {"labels": objects.labels(obj), "leaving": obj["deleting"], **more}
    return Registration(f"{namespace}/{name}", about, path, kubeconfig=found[0], problem=found[1], **more)
