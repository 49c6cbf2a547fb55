"""The labels and annotations in which deployment tools mark what they own, or save what they applied.

Neither may reach a copy. The tenant's own tool would take a marked copy for its own, and prune it.
A saved original holds every key of the object, including those that `dropMetadata` hides.
"""

import fnmatch
import re

import orjson

# Terraform and Ansible have no keys of their own: at most they write kubectl's.
_KEYS_BY_TOOL = {
    "many tools": ("app.kubernetes.io/managed-by", "app.kubernetes.io/instance"),
    "banzaicloud's object matcher, and other imitators of kubectl": ("*/last-applied*",),
    "addon manager": ("addonmanager.kubernetes.io/*", "kubernetes.io/cluster-service"),
    "Argo CD": ("argocd.argoproj.io/*",),
    "clusterctl": ("clusterctl.cluster.x-k8s.io",),
    "Config Sync": ("configmanagement.gke.io/*", "configsync.gke.io/*"),
    "Crossplane": ("crossplane.io/*",),
    "Fleet, and wrangler in Rancher, k3s and RKE2": ("fleet.cattle.io/*", "objectset.rio.cattle.io/*"),
    "Flux": ("fluxcd.io/*", "*.fluxcd.io/*"),
    "Gardener": ("resources.gardener.cloud/*",),
    "Helm": ("helm.sh/*", "meta.helm.sh/*"),
    "k0s": ("k0s.k0sproject.io/stack*",),
    "kapp and kbld": ("*.k14s.io/*",),
    "Karmada": ("karmada.io/*", "*.karmada.io/*"),
    "Kluctl": ("kluctl.io/*",),
    "kOps": ("addon.kops.k8s.io/*", "k8s-addon"),
    "KOTS": ("kots.io/*",),
    "kpt, cli-utils and Kustomize": (
        "config.k8s.io/*",
        "*.config.k8s.io/*",
        "config.kubernetes.io/*",
        "*.config.kubernetes.io/*",
        "cli-utils.sigs.k8s.io/*",
        "*.kpt.dev/*",
    ),
    "kubecfg": ("kubecfg.ksonnet.io/*",),
    # `--record` saves the whole command line as the change cause.
    "kubectl": ("kubectl.kubernetes.io/*", "applyset.kubernetes.io/*", "kubernetes.io/change-cause"),
    "KubeFed": ("kubefed.io/managed",),
    "KubeVela": ("app.oam.dev/*",),
    "Kyverno's generate rules": ("generate.kyverno.io/*", "kyverno.io/generated-by-*"),
    "OLM": (
        "olm.managed",
        "olm.owner*",
        "olm.operatorframework.io/*",
        "operators.coreos.com/*",
        "operatorframework.io/installed-alongside-*",
    ),
    "Open Cluster Management": ("*.open-cluster-management.io/*",),
    "Operator SDK": ("operator-sdk/primary-resource*",),
    "PipeCD": ("pipecd.dev/*",),
    "Pulumi": ("pulumi.com/*",),
    "qbec": ("qbec.io/*",),
    "Skaffold": ("skaffold.dev/*",),
    "Spinnaker": ("*.spinnaker.io/*",),
    "Sveltos": ("projectsveltos.io/*",),
    "Tanka": ("tanka.dev/*",),
    "Timoni": ("*.timoni.sh/*",),
    # Not the whole prefix: a tenant's own Velero picks its VolumeSnapshotClass by another label in it.
    "Velero": ("velero.io/backup-name", "velero.io/restore-name"),
    "werf": ("werf.io/*", "*.werf.io/*"),
}
_TRACKING_KEY = re.compile(
    "|".join(fnmatch.translate(key) for keys in _KEYS_BY_TOOL.values() for key in keys)
)


def is_tracking(key: str, value: str) -> bool:
    """A known tool's key, or a saved object under any key."""
    if _TRACKING_KEY.match(key):
        return True
    if '"metadata"' not in value:
        return False
    try:
        saved = orjson.loads(value)
    except orjson.JSONDecodeError:
        return False
    return isinstance(saved, dict) and "kind" in saved and isinstance(saved.get("metadata"), dict)
