{{- $settings := include "syncer.sourcesAndKinds" . | fromYaml }}
{{- /* Quotas bear on claims that reach super, and on aliases, which a quota for their class does not cover. */}}
{{- $needed := .Values.rbac.aliases }}
{{- $sources := include "syncer.sources" . | fromYaml }}
{{- range $settings.sources }}
{{- $needed = or $needed (dig . "counterparts" false $sources) }}
{{- end }}
{{- if and .Values.rbac.create .Values.rbac.quotas $needed (has "StorageClass" $settings.kinds) }}
{{ include "syncer.role" (list . "ClusterRole" (printf "class-syncer:%s:quotas" .Release.Namespace)) }}
rules:
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list, watch]
{{- end }}
