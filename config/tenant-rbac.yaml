# The least that the daemon needs in a tenant. Apply it there, and register a kubeconfig that holds the
# token of the Secret at the end.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: class-syncer
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: class-syncer
rules:
  # Its uid tells this cluster from super and from other tenants.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # Repeat this rule for each other entry of `kinds`. CustomResourceDefinitions need no delete.
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch, create, update, delete]
  # With CustomResourceDefinitions in `kinds`, add these. Without the first, an upgrade that drops a
  # field or a version is held. The second lets the daemon retire a stored version.
  # - apiGroups: [example.com]  # the group and plural of each published CRD
  #   resources: [widgets]
  #   verbs: [list]
  # - apiGroups: [apiextensions.k8s.io]
  #   resources: [customresourcedefinitions/status]
  #   verbs: [update]
  # Claims that cannot be read count as in use. Without this rule no tenant-made class is removed, and
  # a copy that is no longer offered retires and stays.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  # Optional: the annotation class-syncer/retried-at, which makes the platform try a refused claim again.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  # Optional: finds the Warning of a claim whose trouble ended while the daemon was down.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Optional: lets an Event name the owner behind a stuck claim. Without it, `syncer usage CLASS --users`
  # never calls a class safe to delete.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list]
  # Only in a tenant with its own nodes: which storage drivers run there.
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, csidrivers]
    verbs: [list, watch]
  # RBAC cannot limit a create by name. Without admission, leave this rule out.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [class-syncer]
    verbs: [get, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: class-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: class-syncer
subjects:
  - kind: ServiceAccount
    name: class-syncer
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: class-syncer
  namespace: kube-system
rules:
  # The summary, the log and the saved manifests.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: class-syncer
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: class-syncer
subjects:
  - kind: ServiceAccount
    name: class-syncer
    namespace: kube-system
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: class-syncer-token
  namespace: kube-system
  annotations:
    kubernetes.io/service-account.name: class-syncer
