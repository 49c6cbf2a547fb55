{{- $settings := include "syncer.sourcesAndKinds" . | fromYaml }}
{{- /* Quotas bear on claims that reach super, and on aliases, which a quota for their class does not cover. */}}
{{- $needed := .Values.rbac.aliases }}
{{- $sources := include "syncer.sources" . | fromYaml }}
{{- range $settings.sources }}
{{- $needed = or $needed (dig . "counterparts" false $sources) }}
{{- end }}
{{- if and .Values.rbac.quotas $needed (has "StorageClass" $settings.kinds) }}
{{- $name := printf "class-syncer:%s:quotas" .Release.Namespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "syncer.selector" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "syncer.selector" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: class-syncer
    namespace: {{ quote .Release.Namespace }}
{{- end }}
