"""The ways in which a tenant is registered. A platform is one module, listed in PLATFORMS."""

from syncer.kube.client import Json
from syncer.supercluster.platforms.base import Platform
from syncer.supercluster.platforms.cluster_api import ClusterApi
from syncer.supercluster.platforms.k3k import K3k
from syncer.supercluster.platforms.kamaji import Kamaji
from syncer.supercluster.platforms.secret import PlainSecrets
from syncer.supercluster.platforms.vcluster import VCluster
from syncer.supercluster.platforms.virtualcluster import VirtualCluster

PLATFORMS: dict[str, type[Platform]] = {
    platform.name: platform for platform in (PlainSecrets, VirtualCluster, VCluster, K3k, ClusterApi, Kamaji)
}


def is_reflected(obj: Json) -> bool:
    """Whether a platform copied this object into super from a tenant, who chose its labels and content.

    A platform counts even if it is not among the `sources`: it may run in super all the same.
    """
    return any(platform.has_reflected(obj) for platform in PLATFORMS.values())
