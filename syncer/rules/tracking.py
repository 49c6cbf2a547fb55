"""The labels and annotations by which deployment tools track what they own."""

# With these on it, the tenant's own deployment tool would take a copy for its own, and prune it.
TRACKING_KEYS = (
    "kubectl.kubernetes.io/*",
    "applyset.kubernetes.io/*",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
    "helm.sh/*",
    "meta.helm.sh/*",
    "argocd.argoproj.io/*",
    "fluxcd.io/*",
    "*.fluxcd.io/*",
    "fleet.cattle.io/*",
    "objectset.rio.cattle.io/*",
    "addonmanager.kubernetes.io/*",
    "kubernetes.io/cluster-service",
)
