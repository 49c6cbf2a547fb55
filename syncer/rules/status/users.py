"""Which claims and StatefulSets use one class, and whether it is safe to delete."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from syncer.rules import objects, quantities
from syncer.rules.claims.claim import BETA_CLASS
from syncer.rules.classes import aliases, pass_through
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import Json
from syncer.rules.policy import Traits
from syncer.rules.text import plain

SUPER = "super"  # stands in the place of a tenant's id
CLAIM, STATEFUL_SET = "PersistentVolumeClaim", "StatefulSet"
MOST_LISTED = 100_000
_HELM_RELEASE, _MANAGED_BY = "meta.helm.sh/release-name", "app.kubernetes.io/managed-by"


class Verdict(IntEnum):
    """Its value is the exit status."""

    SAFE = 0
    IN_USE = 1
    NOT_KNOWN = 2

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Match(NamedTuple):
    class_name: str
    via: str


class User(NamedTuple):
    tenant: str
    namespace: str
    kind: str
    name: str
    class_name: str
    via: str
    state: str
    bytes: int  # a StatefulSet's are for each replica
    owner: str


class Users:
    """Counts them all, and keeps the first MOST_LISTED."""

    def __init__(self) -> None:
        self.listed: list[User] = []
        self.counts: Counter[str] = Counter()  # by kind
        self.unchecked: list[tuple[str, str]] = []  # where more may be, and why

    def add(self, user: User) -> None:
        self.counts[user.kind] += 1
        if len(self.listed) < MOST_LISTED:
            self.listed.append(user)

    @property
    def verdict(self) -> Verdict:
        return Verdict.IN_USE if self.counts else Verdict.NOT_KNOWN if self.unchecked else Verdict.SAFE


def aliases_of(name: str, in_super: Mapping[str, Json]) -> list[str]:
    """Also those that have ended and still have a twin, and those whose twin is yet to be made."""
    twins = {**in_super, **aliases.twins_for(in_super).wanted}
    return sorted(each for each, twin in twins.items() if each != name and aliases.source_of(twin) == name)


class TenantClasses:
    """What the names in one tenant's claims stand for in super. `add` each of the tenant's classes first."""

    def __init__(self, wanted: Collection[str], traits: Traits, default_in_super: str | None) -> None:
        """`default_in_super` is the wanted class, if any, that super gives its class-less claims."""
        self._wanted, self._traits, self._default_in_super = wanted, traits, default_in_super
        self._names = set(wanted)
        self._has_default = False
        self._default: str | None = None  # only if it is among `_names`

    def add(self, obj: Json) -> None:
        name, parameters = objects.name_of(obj), obj.get("parameters") or {}
        is_copy = objects.MANAGED in objects.labels(obj) or objects.FINGERPRINT in objects.annotations(obj)
        if any(
            parameters.get(each.class_parameter) in self._wanted for each in pass_through.DRIVERS.values()
        ):
            self._names.add(name)
        elif self._traits.own_classes_work and not is_copy:
            self._names.discard(name)
        if STORAGE_CLASS.is_default(obj):
            self._has_default = True
            self._default = name if name in self._names else self._default

    def match(self, claim: Json) -> Match | None:
        """For a claim or a template."""
        if found := named_in(claim, self._names):
            return found
        if BETA_CLASS in objects.annotations(claim) or claim["spec"].get("storageClassName") is not None:
            return None
        if claim["spec"].get("volumeName"):
            return None
        if self._has_default:
            return Match(self._default, "default") if self._default else None
        return Match(self._default_in_super, "default in super") if self._default_in_super else None


def named_in(claim: Json, names: Collection[str]) -> Match | None:
    """Platforms and drivers differ in which of the two they read, so either counts."""
    if (name := claim["spec"].get("storageClassName")) in names:
        return Match(name, "storageClassName")
    annotated = objects.annotations(claim).get(BETA_CLASS, "")
    return Match(annotated, "beta annotation") if annotated in names else None


def templates(stateful_set: Json) -> Iterator[Json]:
    for each in stateful_set["spec"].get("volumeClaimTemplates") or ():
        yield {"metadata": each.get("metadata") or {}, "spec": each.get("spec") or {}}


def claim_prefix(stateful_set: Json, template: Json) -> str:
    """The claims that it makes from this template have this namespace/name, and then `-<ordinal>`."""
    metadata = stateful_set["metadata"]
    return plain(f"{metadata['namespace']}/{template['metadata'].get('name')}-{metadata['name']}", 320)


def of_claim(tenant: str, claim: Json, match: Match, stateful_sets: Mapping[str, str]) -> User:
    """`stateful_sets` has their names by `claim_prefix`: by default they leave no owner on their claims."""
    prefix, _, ordinal = f"{claim['metadata']['namespace']}/{objects.name_of(claim)}".rpartition("-")
    maker = stateful_sets.get(prefix) if ordinal.isdigit() else None
    phase = "Terminating" if objects.is_deleting(claim) else objects.dig(claim, "status.phase") or "Pending"
    return _user(tenant, CLAIM, claim, match, phase, [claim], f"{STATEFUL_SET}/{maker}" if maker else "")


def of_stateful_set(tenant: str, obj: Json, classes: TenantClasses) -> User | None:
    matching = [(found, each) for each in templates(obj) if (found := classes.match(each))]
    if not matching:
        return None
    replicas = obj["spec"].get("replicas", 1)
    state = f"{replicas} replica{'s' * (replicas != 1)}"
    return _user(tenant, STATEFUL_SET, obj, matching[0][0], state, (each for _, each in matching))


def _user(
    tenant: str, kind: str, obj: Json, match: Match, state: str, claims: Iterable[Json], maker: str = ""
) -> User:
    size = sum(quantities.parse(objects.dig(each, "spec.resources.requests.storage")) for each in claims)
    namespace, owner = plain(obj["metadata"]["namespace"]), plain(_owner(obj, maker), 320)
    return User(tenant, namespace, kind, objects.name_of(obj), *match, plain(state, 64), size, owner)


def _owner(obj: Json, maker: str) -> str:
    """What would make it again, and so is what has to be changed."""
    if owners := obj["metadata"].get("ownerReferences"):
        owner = next((each for each in owners if each.get("controller")), owners[0])
        return f"{owner['kind']}/{owner['name']}"
    if release := objects.annotations(obj).get(_HELM_RELEASE):
        return maker or f"Helm/{release}"
    return maker or objects.labels(obj).get(_MANAGED_BY, "")
