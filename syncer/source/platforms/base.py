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
from syncer.rules.quotas import ClaimNamespaces
from syncer.source.platforms.passed_over import PassedOver
from syncer.source.watches import Watches

# Text is cut one character past the longest that Kubernetes allows, so that what was cut matches nothing.
_NAMESPACE_CUT, NAME_CUT = 64, 254
_MOST_OWNERS = 16


@dataclass(frozen=True)
class Registration:
    """A tenant, as its platform describes it."""

    id: str
    about: Json  # a reference to the registering object
    path: str  # and its place in super's API
    labels: Mapping[str, str] | None  # None while unknown
    kubeconfig: bytes | None = field(repr=False)  # None while it is being read, or with a problem
    problem: str | None = None
    traits: Traits = field(default_factory=Traits)
    traits_are_known: bool = True  # if not, `traits` is a guess, on which nothing may be removed
    asleep: bool = False
    leaving: bool = False  # its object is being deleted
    claim_scope: str | None = None  # matches ClaimOrigin.claim_scope; None if its claims never reach super
    claim_namespaces: ClaimNamespaces | None = None  # None unless all its claims are known to go there
    why_claims_unrecognised: str | None = None  # they reach super, but `origin_of` does not find them
    # Whether a class name in super is one that the platform reserves for this tenant's own classes.
    is_own_class: Callable[[str], bool] = field(default=lambda _: False, compare=False)
    correct_server: Callable[[URL], URL] = field(default=lambda url: url, compare=False)


class ClaimOrigin(NamedTuple):
    """The tenant's claim that a claim in super stands for."""

    claim_scope: str
    key: str
    uid: str | None


def claim_origin(claim_scope: str, namespace: str, name: str, uid: str | None) -> ClaimOrigin:
    """From a claim's annotations, which a tenant may have made as long as it likes."""
    key = f"{namespace[:_NAMESPACE_CUT]}/{name[:NAME_CUT]}"
    return ClaimOrigin(claim_scope[: 2 * NAME_CUT], key, uid and uid[:NAME_CUT])


class Platform(abc.ABC):
    name: ClassVar[str]  # in the setting `sources`
    has_counterparts: ClassVar = False  # it copies tenants' claims into super
    # The label or annotation, as (section, key), that it overwrites on all that it copies from a tenant.
    mark: ClassVar[tuple[str, str] | None] = None

    def __init__(
        self,
        watches: Watches,
        namespace: str,
        changed: Callable[..., None],
        is_reflected: Callable[[Json], bool],
        passed_over: PassedOver,
    ) -> None:
        self._watches, self._namespace, self._changed = watches, namespace, changed
        self._is_reflected, self._passed_over = is_reflected, passed_over
        self.informers: set[Informer[Any]] = set()
        self._essential: list[Informer[Any]] = []
        self.start()

    @abc.abstractmethod
    def start(self) -> None:
        """Begin to watch."""

    @abc.abstractmethod
    def registrations(self) -> Iterator[Registration]:
        """Every tenant, from the watches' caches. It is called after each change."""

    @classmethod
    def has_reflected(cls, obj: Json) -> bool:
        return cls.mark is not None and cls.mark[1] in (obj["metadata"].get(cls.mark[0]) or {})

    @staticmethod
    def origin_of(claim: Json) -> ClaimOrigin | None:
        """The scope must rest on the claim's namespace in super: a tenant can forge annotations."""
        return None

    @property
    def is_current(self) -> bool:
        return all(informer.is_current for informer in self._essential)

    @property
    def is_complete(self) -> bool:
        """No tenant can be missing from `registrations`. An API that super lacks has none."""
        return all(informer.is_current or informer.is_absent for informer in self._essential)

    def pass_over(self, kind: str, obj: Json, reason: str, **details: str) -> None:
        """Log why an object is no tenant. One that is being deleted needs no explanation."""
        if not obj.get("deleting") and not objects.is_deleting(obj):
            self._passed_over.report(self.name, kind, obj["metadata"], reason, **details)

    def watch(
        self,
        collection: Collection,
        keep: Callable[[Json], Json | None],
        *,
        kind: str | None = None,
        only: Callable[[Json], bool] = lambda _: True,
        optional: bool = False,
    ) -> Informer[Json]:
        """Cache `keep(obj)` for the objects that pass `only`, unless they came from a tenant.

        Give the `kind` if these objects register tenants: those that cannot are then logged.
        """

        def project(obj: Json) -> Json | None:
            if not only(obj):
                return None
            if self._is_reflected(obj):
                why = "a platform copied it here from a tenant"
            elif not obj["metadata"].get("namespace"):
                why = "it is cluster-scoped, and so not this platform's"
            else:
                return keep(obj)
            if kind:
                self.pass_over(kind, obj, why)
            return None

        informer = self._watches.start(collection, project, self._changed, self._changed, optional=optional)
        self.informers.add(informer)
        if not optional:
            self._essential.append(informer)
        return informer

    def unwatch(self, informer: Informer[Json]) -> None:
        self.informers.remove(informer)
        self._watches.stop(informer)


def text_at(obj: Json, path: str) -> str | None:
    """A short text field of a custom resource, which may hold any type and any length."""
    value = objects.dig(obj, path)
    return value[:NAME_CUT] if isinstance(value, str) else None


def identity(obj: Json, **more: object) -> Json:
    """What is cached of an object. It omits resourceVersion, so that other changes wake nobody."""
    metadata = {key: obj["metadata"].get(key) for key in ("name", "namespace", "uid", "labels")}
    return {"metadata": metadata, "deleting": objects.is_deleting(obj), **more}


def secret_with(*keys: str) -> Callable[[Json], Json]:
    """Keep only these keys of a Secret, decoded."""

    def project(secret: Json) -> Json:
        data = secret.get("data") or {}
        references = (secret["metadata"].get("ownerReferences") or [])[:_MOST_OWNERS]
        owners = [(text_at(owner, "kind"), text_at(owner, "name")) for owner in references]
        decoded = {key: base64.b64decode(data[key] or "") for key in keys if key in data}
        return identity(secret, owners=owners, data=decoded)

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
