apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "syncer.metadata" (list . "class-syncer-status") | nindent 2 }}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "syncer.metadata" (list . "class-syncer-status") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: class-syncer-status
subjects:
  - kind: ServiceAccount
    name: class-syncer
    namespace: {{ quote .Release.Namespace }}
