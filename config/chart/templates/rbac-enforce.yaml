{{- /* For `claims: enforce`. */}}
{{- $wanted := false }}
{{- range (include "syncer.lowerKeys" .Values.settings | fromYaml).policies }}
{{- $claims := (include "syncer.lowerKeys" . | fromYaml).claims | toString | trim | lower }}
{{- $wanted = or $wanted (eq $claims "enforce") }}
{{- end }}
{{- if and $wanted .Values.webhook.enabled }}
{{- range $shard := until (int .Values.shards) }}
{{- $name := ternary "class-syncer-claims" (printf "class-syncer-claims-%d" $shard) (eq $shard 0) }}
{{- $role := printf "%s:%s" $name $.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels:
    {{- include "syncer.selector" $ | nindent 4 }}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "syncer.selector" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: class-syncer
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "syncer.metadata" (list . "class-syncer-claims") | nindent 2 }}
rules:
  # Only for dry runs, which show whether super's apiserver reaches the webhook.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "syncer.metadata" (list . "class-syncer-claims") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: class-syncer-claims
subjects:
  - kind: ServiceAccount
    name: class-syncer
    namespace: {{ quote .Release.Namespace }}
{{- end }}
