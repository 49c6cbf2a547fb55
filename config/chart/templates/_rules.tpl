{{/* What each entry of settings.kinds and settings.sources reads across super, as resource.group. */}}
{{- define "syncer.reads" -}}
kinds:
  StorageClass: [storageclasses.storage.k8s.io]
  VolumeSnapshotClass: [volumesnapshotclasses.snapshot.storage.k8s.io]
  VolumeAttributesClass: [volumeattributesclasses.storage.k8s.io]
  CSIDriver: [csidrivers.storage.k8s.io]
  PriorityClass: [priorityclasses.scheduling.k8s.io]
  IngressClass: [ingressclasses.networking.k8s.io]
  RuntimeClass: [runtimeclasses.node.k8s.io]
  CustomResourceDefinition: [customresourcedefinitions.apiextensions.k8s.io]
sources:
  secret: []
  virtualcluster: [virtualclusters.tenancy.x-k8s.io, secrets]
  vcluster: [statefulsets.apps, deployments.apps, secrets]
  k3k: [clusters.k3k.io, secrets]
  cluster-api: [clusters.cluster.x-k8s.io, secrets]
{{- end }}

{{/* The daemon's own defaults, for the settings that decide RBAC. */}}
{{- define "syncer.defaults" -}}
kinds: [StorageClass]
sources: [secret, virtualcluster]
{{- end }}
