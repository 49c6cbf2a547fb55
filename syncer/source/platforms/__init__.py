"""One small module for each way in which a tenant is registered."""

from syncer.settings import SourceName
from syncer.source.platforms.base import Platform
from syncer.source.platforms.cluster_api import ClusterApi
from syncer.source.platforms.k3k import K3k
from syncer.source.platforms.secret import PlainSecrets
from syncer.source.platforms.vcluster import VCluster
from syncer.source.platforms.virtualcluster import VirtualCluster

PLATFORMS: dict[SourceName, type[Platform]] = {
    "secret": PlainSecrets,
    "virtualcluster": VirtualCluster,
    "vcluster": VCluster,
    "k3k": K3k,
    "cluster-api": ClusterApi,
}
