{{- $settings := include "syncer.sourcesAndKinds" . | fromYaml }}
{{- $watched := list }}
{{- $counterparts := false }}
{{- range $key := list "kinds" "sources" }}
{{- $known := include (print "syncer." $key) $ | fromYaml }}
{{- range get $settings $key }}
{{- $entry := get $known . }}
{{- $watched = concat $watched $entry.reads }}
{{- $counterparts = or $counterparts $entry.counterparts }}
{{- end }}
{{- end }}
{{- /* With their keys in lower case, for the conditions below. */}}
{{- $policies := list }}
{{- range (include "syncer.lowerKeys" .Values.settings | fromYaml).policies }}
{{- $policies = append $policies (include "syncer.lowerKeys" . | fromYaml) }}
{{- end }}
{{- range $policies }}
{{- if .namespaceselector | default dict | values | compact }}
{{- $watched = append $watched "namespaces" }}
{{- end }}
{{- end }}
{{- $classes := has "StorageClass" $settings.kinds }}
{{- if and $classes .Values.rbac.provisioningStalled $counterparts }}
{{- $watched = concat $watched (list "persistentvolumeclaims" "events") }}
{{- end }}
{{- if .Values.rbac.create }}
{{ include "syncer.role" (list . "ClusterRole" (print "class-syncer:" .Release.Namespace)) }}
rules:
  # Its uid tells super from a tenant.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  {{- if and $classes .Values.rbac.aliases }}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [create, update, delete]
  # An alias's class is deleted only when no claim in super names it.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
  {{- end }}
  {{- range uniq $watched | sortAlpha }}
  {{- $parts := splitList "." . }}
  - apiGroups: [{{ rest $parts | join "." | quote }}]
    resources: [{{ first $parts }}]
    verbs: [list, watch]
  {{- end }}
{{ include "syncer.role" (list . "Role" "class-syncer") }}
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      {{- range until (int .Values.shards) }}
      - {{ include "syncer.shardName" . }}
      {{- end }}
    verbs: [get, update]
  # An Event about the settings needs their uid.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [class-syncer-settings]
    verbs: [get]
  {{- if has "secret" $settings.sources }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  {{- end }}
  {{- if and .Values.webhook.enabled (not .Values.webhook.certSecret) }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [class-syncer-webhook]
    verbs: [get, list, watch, update]
  {{- end }}
{{- end }}
