"""What the audit of `claims: enforce` keeps of each claim in super."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from syncer.kube.client import Json
from syncer.rules import objects
from syncer.rules.claims.claim import class_of
from syncer.supercluster.platforms.base import NAME_CUT, ClaimOrigin


class OwningPod(NamedTuple):
    """The pod in super for whose ephemeral volume Kubernetes made a claim."""

    namespace: str
    name: str
    uid: str

    @classmethod
    def of(cls, claim: Json) -> "OwningPod | None":
        """No platform passes on a tenant's owner references, so this one cannot be forged."""
        for owner in claim["metadata"].get("ownerReferences") or ():
            if owner["kind"] == "Pod" and owner.get("controller"):
                return cls(claim["metadata"]["namespace"], owner["name"], owner["uid"])
        return None


class Volume(NamedTuple):
    claim_scopes: tuple[str, ...]  # by its own marks
    pod: OwningPod | None  # while it exists, its marks count instead: the claim's came from a template
    class_name: str
    attributes_class: str
    is_bound: bool

    @classmethod
    def of(cls, claim: Json, origins: Iterable[ClaimOrigin]) -> "Volume | None":
        """None for a claim that cannot be a tenant's."""
        pod = OwningPod.of(claim)
        scopes = tuple(origin.claim_scope for origin in origins)
        if not (pod or scopes):
            return None
        class_name = (class_of(claim) or "")[:NAME_CUT]
        attributes_class = claim["spec"].get("volumeAttributesClassName") or ""
        is_bound = objects.dig(claim, "status.phase") == "Bound"
        return _interned(cls(scopes, pod, class_name, attributes_class, is_bound))


@functools.lru_cache(maxsize=4096)
def _interned(volume: Volume) -> Volume:
    """Most of a tenant's claims are alike."""
    return volume
