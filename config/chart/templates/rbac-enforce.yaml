{{- /* For `claims: enforce`. */}}
{{- $wanted := false }}
{{- range (include "syncer.lowerKeys" .Values.settings | fromYaml).policies }}
{{- $claims := (include "syncer.lowerKeys" . | fromYaml).claims | toString | trim | lower }}
{{- $wanted = or $wanted (eq $claims "enforce") }}
{{- end }}
{{- if and $wanted .Values.rbac.create }}
{{- $sources := (include "syncer.sourcesAndKinds" . | fromYaml).sources }}
{{- $ephemeral := or (has "virtualcluster" $sources) (has "k3k" $sources) }}
{{- if or $ephemeral (has "vcluster" $sources) }}
{{ include "syncer.role" (list $ "ClusterRole" (printf "class-syncer-audit:%s" .Release.Namespace)) }}
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  {{- if $ephemeral }}
  # Only its pod shows whose the claim of an ephemeral volume is.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  {{- end }}
{{- end }}
{{- if .Values.webhook.enabled }}
{{- range $shard := until (int .Values.shards) }}
{{- $name := ternary "class-syncer-claims" (printf "class-syncer-claims-%d" $shard) (eq $shard 0) }}
{{- $role := printf "%s:%s" $name $.Release.Namespace }}
{{ include "syncer.role" (list $ "ClusterRole" $role) }}
rules:
  # The daemon creates it by server-side apply, for which RBAC can limit even a create by name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, create, patch, update, delete]
  # This role becomes the configuration's owner, so that the two go together.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ quote $role }}]
    verbs: [get]
{{- end }}
{{ include "syncer.role" (list $ "Role" "class-syncer-claims") }}
rules:
  # Only for dry runs, which show whether super's apiserver reaches the webhook.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create]
{{- end }}
{{- end }}
