"""The base class of platforms, and the Registration that a platform builds for each tenant."""

import abc
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, TypeVarTuple

import structlog
from yarl import URL

from syncer.kube.client import Json
from syncer.kube.errors import ApiError
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.claims.quotas import ClaimNamespaces
from syncer.rules.policy import Traits
from syncer.rules.text import plain
from syncer.runtime.signals import Signal
from syncer.supercluster.reads import Watches

Inputs = TypeVarTuple("Inputs")

# One more than Kubernetes allows, so that text which was cut to this length equals no real name.
_NAMESPACE_CUT, NAME_CUT = 64, 254
_LINES_PER_HOUR = 100  # for each reason, so that a flood of one reason does not hide the others
_REMEMBERED = 10_000
log = structlog.get_logger()


class Kubeconfig(NamedTuple):
    """A tenant's kubeconfig, or why there is none. Both are None while it is being read."""

    content: bytes | None = None
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class Registration:
    """A tenant, as its platform describes it."""

    id: str
    about: Json  # a reference to the registering object
    path: str  # that object's path in super's API
    labels: Mapping[str, str] | None  # None while unknown
    kubeconfig: bytes | None = field(repr=False)  # None while it is being read, or if there is a `problem`
    problem: str | None = None
    traits: Traits = field(default_factory=Traits)
    # Those that could have been meant as labels. Only where operators write the object by hand.
    annotations: Mapping[str, str] = field(default_factory=dict, repr=False)
    asleep: bool = False
    leaving: bool = False  # the registering object is being deleted
    # Equals the ClaimOrigin.claim_scope of its claims in super. None if its claims never reach super.
    claim_scope: str | None = None
    claim_namespaces: ClaimNamespaces | None = None  # None unless all its claims are known to go there
    why_out_of_reach: str | None = None  # the setting of its platform that defeats `claims: enforce`
    # Whether a class name in super is one that the platform reserves for this tenant's own classes.
    is_own_class: Callable[[str], bool] = field(default=lambda _: False, compare=False)
    # Turns the kubeconfig's server into an address that the daemon can reach.
    correct_server: Callable[[URL], URL] = field(default=lambda url: url, compare=False)

    @classmethod
    def of(cls, obj: Json, api_version: str, kind: str, kubeconfig: Kubeconfig, **fields: Any) -> Self:
        """The tenant that `obj` registers. Its id and labels are the object's, unless `fields` has them."""
        name, namespace, uid = (obj["metadata"][key] for key in ("name", "namespace", "uid"))
        api = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        return cls(
            about=objects.reference(api_version, kind, name, uid, namespace),
            path=f"{api}/namespaces/{namespace}/{kind.lower()}s/{name}",
            kubeconfig=kubeconfig.content,
            problem=kubeconfig.problem,
            leaving=obj["deleting"],
            **{"id": f"{namespace}/{name}", "labels": objects.labels(obj), **fields},
        )


class ClaimOrigin(NamedTuple):
    """The tenant's claim that a claim in super stands for."""

    claim_scope: str  # identifies the tenant, such as "k3k <namespace>/<name>"
    key: str  # namespace/name, in the tenant
    uid: str | None  # None if the platform does not record it

    @classmethod
    def of(cls, claim_scope: str, namespace: str, name: str, uid: str | None) -> Self:
        """Truncates each part, since they come from annotations, whose length a tenant chooses."""
        key = f"{namespace[:_NAMESPACE_CUT]}/{name[:NAME_CUT]}"
        return cls(claim_scope[: 2 * NAME_CUT], key, uid and uid[:NAME_CUT])


class PassedOver:
    """Logs the objects that look like a registration and are not one."""

    def __init__(self) -> None:
        self._logged: dict[tuple[str, str], None] = {}  # a set of (uid, reason), oldest first
        self._lines: Counter[str] = Counter()
        self._hour_began = time.monotonic()

    def report(self, source: str, kind: str, metadata: Json, reason: str, **details: str) -> None:
        """Log once for each object and reason. `reason` is fixed text; what varies goes in `details`."""
        key = (metadata["uid"], reason)
        if key in self._logged or not self._may_log(reason):
            return
        self._logged[key] = None
        if len(self._logged) > _REMEMBERED:
            del self._logged[next(iter(self._logged))]
        name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
        shown = {field: plain(text) for field, text in details.items()}
        log.info("passed over", source=source, kind=kind, object=plain(name, 320), reason=reason, **shown)

    def _may_log(self, reason: str) -> bool:
        if time.monotonic() - self._hour_began > 3600:
            self._hour_began = time.monotonic()
            self._lines.clear()
        self._lines[reason] += 1
        if self._lines[reason] == _LINES_PER_HOUR + 1:
            log.warning("too many objects are passed over to name them all this hour", reason=reason)
        return self._lines[reason] <= _LINES_PER_HOUR


class Platform(abc.ABC):
    """Finds one platform's tenants. What it finds depends only on the objects that super holds now."""

    name: ClassVar[str]  # in the setting `sources`
    # Super has one such object for each of the platform's clusters. They show it even if its source is off.
    kind: ClassVar[str]
    clusters: ClassVar[Collection]  # in its paths, {namespace} stands for the daemon's
    has_counterparts: ClassVar = False  # it copies tenants' claims into super
    # The label or annotation, as (section, key), that it sets on everything that it copies from a tenant.
    mark: ClassVar[tuple[str, str] | None] = None

    def __init__(
        self, watches: Watches, namespace: str, is_reflected: Callable[[Json], bool], passed_over: PassedOver
    ) -> None:
        self.changed: Signal[[]] = Signal()
        self.informers: set[Informer[Json]] = set()
        self._watches, self._namespace = watches, namespace
        self._is_reflected, self._passed_over = is_reflected, passed_over
        self._required: list[Informer[Json]] = []
        self._built: dict[str, tuple[tuple[object, ...], Registration]] = {}  # by uid, with their inputs
        self.start()
        self._shared_by_tenants = list(self.informers)  # those that start later serve single tenants

    @abc.abstractmethod
    def start(self) -> None:
        """Start the platform's informers, with `watch`."""

    @abc.abstractmethod
    def find(self) -> Iterator[Registration]:
        """Every tenant, from the watches' caches. It runs after each change, so use `cached`."""

    def could_register(self, namespace: str) -> bool:
        """Whether a tenant of this platform could have an id in this namespace."""
        return True

    @staticmethod
    def origin_of(claim: Json) -> ClaimOrigin | None:
        """The tenant's claim behind one in super. Trust its namespace: a tenant can forge annotations."""
        return None

    @classmethod
    def has_reflected(cls, obj: Json) -> bool:
        """Whether this platform copied the object into super from a tenant."""
        return cls.mark is not None and cls.mark[1] in (obj["metadata"].get(cls.mark[0]) or {})

    @property
    def is_complete(self) -> bool:
        """No tenant can be missing from `registrations`. An API that super does not serve has none."""
        return all(informer.is_current or informer.is_absent for informer in self._required)

    @property
    def is_current(self) -> bool:
        """`is_complete`, and no cache still has objects of an API that super has stopped serving."""
        return self.is_complete and not any(each.is_absent and each.items for each in self._required)

    def unread(self, *, required_only: bool = False) -> list[Informer[Json]]:
        """The informers that have yet to list. Not those with a 404 or a 403, which waiting will not fix."""
        return [
            informer
            for informer in (self._required if required_only else self._shared_by_tenants)
            if not (informer.was_listed or informer.is_absent or is_forbidden(informer))
        ]

    def registrations(self) -> list[Registration]:
        found = list(self.find())
        for gone in self._built.keys() - {each.about["uid"] for each in found}:
            del self._built[gone]
        return found

    def cached(
        self, build: Callable[[Json, *Inputs], Registration], obj: Json, *more: *Inputs
    ) -> Registration:
        """`build(obj, *more)`, or its last result for this object if the arguments are the same."""
        uid, inputs = obj["metadata"]["uid"], (obj, *more)
        if uid not in self._built or self._built[uid][0] != inputs:
            self._built[uid] = inputs, build(obj, *more)
        return self._built[uid][1]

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
        An `optional` watch may fail without making the platform's tenants out of date.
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

        fire = self.changed.fire
        informer = self._watches.start(collection, project, lambda *_: fire(), fire, optional=optional)
        self.informers.add(informer)
        if not optional:
            self._required.append(informer)
        return informer

    def unwatch(self, informer: Informer[Json]) -> None:
        self.informers.remove(informer)
        self._watches.stop(informer)


def is_forbidden(informer: Informer[Any]) -> bool:
    return isinstance(informer.error, ApiError) and informer.error.status == 403


def text_at(obj: Json, path: str) -> str | None:
    """A short text field of a custom resource, which may hold any type and any length."""
    value = objects.dig(obj, path)
    return value[:NAME_CUT] if isinstance(value, str) else None


def trimmed(obj: Json, **more: object) -> Json:
    """The fields to cache. The resourceVersion is left out, so that other changes trigger nothing."""
    metadata = {key: obj["metadata"].get(key) for key in ("name", "namespace", "uid", "labels")}
    return {"metadata": metadata, "deleting": objects.is_deleting(obj), **more}
