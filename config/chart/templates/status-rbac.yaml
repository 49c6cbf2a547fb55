{{- if .Values.rbac.create }}
{{ include "syncer.role" (list $ "Role" "class-syncer-status") }}
rules:
  - apiGroups: [class-syncer.tenancy.x-k8s.io]
    resources: [tenantstatuses]
    verbs: [get, list, watch, create, patch, delete]
  # These Leases tell `syncer status` that a daemon is running. It lists them, also when run in a pod.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      {{- range until (int .Values.shards) }}
      - class-syncer-status{{ if . }}-{{ . }}{{ end }}
      {{- end }}
    verbs: [patch]
{{- end }}
