# What `shareCatalogue` needs in a tenant, on top of tenant-rbac.yaml. The daemon keeps a ConfigMap in
# kube-public, and a Role and a RoleBinding that let every authenticated user read that one ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: class-syncer
  namespace: kube-public
rules:
  # RBAC cannot limit a create by name. It does keep the daemon from granting more than it holds.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [class-syncer-catalogue]
    verbs: [get, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    resourceNames: [class-syncer-catalogue]
    verbs: [get, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: class-syncer
  namespace: kube-public
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: class-syncer
subjects:
  - kind: ServiceAccount
    name: class-syncer
    namespace: kube-system
