{{/* What each entry of settings.kinds reads across super, as resource.group. */}}
{{- define "syncer.kinds" -}}
StorageClass: {reads: [storageclasses.storage.k8s.io]}
VolumeSnapshotClass: {reads: [volumesnapshotclasses.snapshot.storage.k8s.io]}
VolumeAttributesClass: {reads: [volumeattributesclasses.storage.k8s.io]}
CSIDriver: {reads: [csidrivers.storage.k8s.io]}
PriorityClass: {reads: [priorityclasses.scheduling.k8s.io]}
IngressClass: {reads: [ingressclasses.networking.k8s.io]}
RuntimeClass: {reads: [runtimeclasses.node.k8s.io]}
CustomResourceDefinition: {reads: [customresourcedefinitions.apiextensions.k8s.io]}
{{- end }}

{{/* The same for settings.sources. A platform has counterparts if it copies its tenants' claims into super. */}}
{{- define "syncer.sources" -}}
secret: {reads: []}
virtualcluster: {reads: [virtualclusters.tenancy.x-k8s.io, secrets], counterparts: true}
vcluster: {reads: [statefulsets.apps, deployments.apps, secrets], counterparts: true}
k3k: {reads: [clusters.k3k.io, secrets], counterparts: true}
cluster-api: {reads: [clusters.cluster.x-k8s.io, secrets]}
kamaji: {reads: [tenantcontrolplanes.kamaji.clastix.io, secrets]}
{{- end }}

{{/* The daemon's own defaults, for the settings that decide RBAC. */}}
{{- define "syncer.defaults" -}}
kinds: [StorageClass]
sources: [secret, virtualcluster]
{{- end }}
