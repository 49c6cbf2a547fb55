# Rendered from config/chart by `make manifests`. Do not edit.
---
# Source: class-syncer/templates/network-policy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "class-syncer"
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: class-syncer
  policyTypes: [Ingress]
  ingress:
    # The kubelet's probes need no rule: a pod's own node always reaches it.
    - ports: [{port: metrics}]
      from:
        - namespaceSelector:
            matchExpressions:
            - key: policy.k3k.io/policy-name
              operator: DoesNotExist
          podSelector:
            matchExpressions:
            - key: vcluster.loft.sh/managed-by
              operator: DoesNotExist
            - key: tenancy.x-k8s.io/vcname
              operator: DoesNotExist
            - key: k3k.io/clusterName
              operator: DoesNotExist
    - ports: [{port: webhook}]
---
# Source: class-syncer/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "class-syncer"
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: class-syncer
      class-syncer/shard: "0"
---
# Source: class-syncer/templates/service-account.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "class-syncer"
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
---
# Source: class-syncer/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "class-syncer-settings"
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
data:
  settings.yaml: |
    mode: warn
    sources:
    - secret
---
# Source: class-syncer/templates/status-crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantstatuses.class-syncer.tenancy.x-k8s.io
  labels:
    app.kubernetes.io/name: class-syncer
  # Deleting it would delete the statuses of every release. These tell Helm, Argo CD and Flux to keep it.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: class-syncer.tenancy.x-k8s.io
  scope: Namespaced
  names: {kind: TenantStatus, listKind: TenantStatusList, plural: tenantstatuses, singular: tenantstatus}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: State, type: string, jsonPath: .status.state}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Since, type: date, jsonPath: '.status.conditions[?(@.type=="Ready")].lastTransitionTime'}
    - {name: Stuck, type: integer, jsonPath: .status.stuck}
    - {name: Policy, type: string, jsonPath: .status.policy}
    - {name: Mode, type: string, jsonPath: .status.mode}
    - {name: Default, type: string, jsonPath: .status.defaultClass}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
    schema:
      openAPIV3Schema:
        description: What class-syncer knows of one tenant. The daemon writes it, and editing it steers nothing.
        type: object
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          status:
            type: object
            required: [tenant, state]
            properties:
              tenant: {type: string, description: 'The tenant''s id, as namespace/name.'}
              registeredBy:
                type: object
                required: [apiVersion, kind, namespace, name]
                properties:
                  apiVersion: {type: string}
                  kind: {type: string}
                  namespace: {type: string}
                  name: {type: string}
                description: The object that registers the tenant, and gets its Events.
              state: {type: string, description: 'One of invalid, unauthorized, unreachable, syncing, synced and paused.'}
              policy: {type: string, description: Empty if no policy matches.}
              mode: {type: string, description: What happens to tenant-made classes.}
              defaultClass: {type: string, description: The default class in the tenant.}
              conditions:
                type: array
                items:
                  type: object
                  required: [type, status, reason, message, lastTransitionTime]
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['True', 'False', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
                description: Ready is true when everything that is offered is there.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
              classes:
                type: array
                items:
                  type: object
                  required: [name, status]
                  properties:
                    name: {type: string}
                    status: {type: string, description: 'One of offered, retiring, blocked, tenant-made and missing.'}
                    claims: {type: integer, description: By the class that each has in super. Absent until they are read.}
                    bytes: {type: integer, format: int64, description: What those claims ask for.}
                    boundClaims: {type: integer}
                    boundBytes: {type: integer, format: int64, description: What the bound ones have got of that.}
                    stuck: {type: integer}
                description: The classes that the tenant has or is offered, as last seen.
              missingClasses:
                type: array
                items:
                  type: object
                  required: [name, status]
                  properties:
                    name: {type: string}
                    status: {type: string, description: 'One of offered, retiring, blocked, tenant-made and missing.'}
                    claims: {type: integer, description: By the class that each has in super. Absent until they are read.}
                    bytes: {type: integer, format: int64, description: What those claims ask for.}
                    boundClaims: {type: integer}
                    boundBytes: {type: integer, format: int64, description: What the bound ones have got of that.}
                    stuck: {type: integer}
                description: The classes that its claims have, and the tenant lacks.
              omittedClasses: {type: integer, description: How many classes did not fit in those two lists.}
              omittedClaims: {type: integer, description: How many claims those classes have.}
              stuck: {type: integer, description: 'How many claims are stuck, as last seen. Absent until they are read.'}
              stuckClaims:
                type: array
                items:
                  type: object
                  required: [namespace, name, class, provisioner, reason, actor, since, message]
                  properties:
                    namespace: {type: string}
                    name: {type: string}
                    class: {type: string, description: 'The one that it has in super, else the one that it names.'}
                    provisioner: {type: string}
                    reason: {type: string, description: That of its Event.}
                    actor: {type: string, description: 'Who can cure it: tenant or operator.'}
                    since: {type: string, format: date-time}
                    message: {type: string}
                description: The oldest 20 of them.
              stuckByCause:
                type: array
                items:
                  type: object
                  required: [reason, actor, count]
                  properties:
                    class: {type: string, description: Absent from a sum over the classes that did not fit.}
                    provisioner: {type: string, description: Absent from a sum over the provisioners that did not fit.}
                    reason: {type: string}
                    actor: {type: string}
                    count: {type: integer}
                description: All of them, counted by cause.
              everOffered:
                type: array
                items: {type: string}
                description: 'With claims: enforce, every class that it has been offered. It may keep volumes on these.'
              requests:
                type: array
                items:
                  type: object
                  required: [name, count, last]
                  properties:
                    name: {type: string}
                    count: {type: integer, description: The sum of refusals and claims.}
                    refusals: {type: integer, description: Classes and claims that admission refused.}
                    claims: {type: integer, description: Claims that name it now.}
                    bytes: {type: integer, format: int64}
                    last: {type: string, format: date-time}
                description: The 20 names that the tenant asks for most, and is not offered.
              recent:
                type: array
                items:
                  type: object
                  required: [time, reason, kind, name, message]
                  properties:
                    time: {type: string, format: date-time}
                    reason: {type: string}
                    kind: {type: string}
                    name: {type: string}
                    message: {type: string}
                    count: {type: integer, description: Present if it was repeated.}
                description: The last 20 decisions, oldest first.
---
# Source: class-syncer/templates/rbac-quotas.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: class-syncer
  name: class-syncer:class-syncer:quotas
rules:
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list, watch]
---
# Source: class-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: class-syncer
  name: class-syncer:class-syncer
rules:
  # Its uid tells super from a tenant.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [create, update, delete]
  # An alias's class is deleted only when no claim in super names it.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
  - apiGroups: ["storage.k8s.io"]
    resources: [storageclasses]
    verbs: [list, watch]
---
# Source: class-syncer/templates/rbac-quotas.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: class-syncer
  name: class-syncer:class-syncer:quotas
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: class-syncer:class-syncer:quotas
subjects:
  - kind: ServiceAccount
    name: "class-syncer"
    namespace: "class-syncer"
---
# Source: class-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: class-syncer
  name: class-syncer:class-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: class-syncer:class-syncer
subjects:
  - kind: ServiceAccount
    name: "class-syncer"
    namespace: "class-syncer"
---
# Source: class-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: class-syncer
  name: class-syncer
  namespace: class-syncer
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - class-syncer
    verbs: [get, update]
  # An Event about the settings needs their uid.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [class-syncer-settings]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [class-syncer-webhook]
    verbs: [get, list, watch, update]
---
# Source: class-syncer/templates/status-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: class-syncer
  name: class-syncer-status
  namespace: class-syncer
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
      - class-syncer-status
    verbs: [patch]
---
# Source: class-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: class-syncer
  name: class-syncer
  namespace: class-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: class-syncer
subjects:
  - kind: ServiceAccount
    name: "class-syncer"
    namespace: "class-syncer"
---
# Source: class-syncer/templates/status-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: class-syncer
  name: class-syncer-status
  namespace: class-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: class-syncer-status
subjects:
  - kind: ServiceAccount
    name: "class-syncer"
    namespace: "class-syncer"
---
# Source: class-syncer/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: "class-syncer-metrics"
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: class-syncer
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: class-syncer
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
# Source: class-syncer/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: "class-syncer"
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: class-syncer
    class-syncer/shard: "0"
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
---
# Source: class-syncer/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "class-syncer"
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: class-syncer
      class-syncer/shard: "0"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: class-syncer
        class-syncer/shard: "0"
      annotations:
        checksum/settings: "f5091a664f55bb9f43e846d182ac36daad4399141275ec43e9fe75f7c187153e"
    spec:
      serviceAccountName: "class-syncer"
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: syncer
          image: "class-syncer:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/class-syncer/settings.yaml
            - --namespace=class-syncer
            - --leader-elect
            - --shard=0/1
            - --log-level=info
            - --metrics-bind-address=:8080
            - --webhook-bind-address=:9443
            - --webhook-url=https://class-syncer.class-syncer.svc
          ports:
            - name: metrics
              containerPort: 8080
            - name: webhook
              containerPort: 9443
          startupProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 768Mi
            requests:
              cpu: 100m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: settings
              mountPath: /etc/class-syncer
              readOnly: true
      volumes:
        - name: settings
          configMap:
            name: class-syncer-settings
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: class-syncer
              class-syncer/shard: "0"
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
