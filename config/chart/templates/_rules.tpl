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

{{/*
Takes the root context. Gives the defaults of the settings that decide RBAC.
virtualcluster reads every Secret, so it needs its kind to be served: other projects share its API group.
A cluster lists its kinds, but `helm template --api-versions` may name the group's version alone.
*/}}
{{- define "syncer.defaults" -}}
{{- $api := "tenancy.x-k8s.io/v1alpha1" }}
{{- $served := .Capabilities.APIVersions }}
{{- $versionAlone := and ($served.Has $api) (not (contains (print $api "/") (toJson $served))) -}}
kinds: [StorageClass]
sources: [secret{{ if or ($served.Has (print $api "/VirtualCluster")) $versionAlone }}, virtualcluster{{ end }}]
{{- end }}
