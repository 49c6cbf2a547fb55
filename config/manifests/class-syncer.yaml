# Rendered from config/chart by `make manifests`. Do not edit.
---
# Source: class-syncer/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: class-syncer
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
# Source: class-syncer/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: class-syncer
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
---
# Source: class-syncer/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: class-syncer-settings
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
data:
  settings.yaml: |
    mode: warn
---
# Source: class-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: class-syncer:class-syncer
  labels:
    app.kubernetes.io/name: class-syncer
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
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: ["storage.k8s.io"]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: ["tenancy.x-k8s.io"]
    resources: [virtualclusters]
    verbs: [list, watch]
---
# Source: class-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: class-syncer:class-syncer
  labels:
    app.kubernetes.io/name: class-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: class-syncer:class-syncer
subjects:
  - kind: ServiceAccount
    name: class-syncer
    namespace: "class-syncer"
---
# Source: class-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: class-syncer
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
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
# Source: class-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: class-syncer
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: class-syncer
subjects:
  - kind: ServiceAccount
    name: class-syncer
    namespace: "class-syncer"
---
# Source: class-syncer/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: class-syncer-metrics
  namespace: "class-syncer"
  labels:
    app.kubernetes.io/name: class-syncer
    app.kubernetes.io/component: metrics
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
  name: class-syncer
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
  name: class-syncer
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
        checksum/settings: "45bd7d719826045613583279acf241b689e9cb00943fc4041208a767e43c58b4"
    spec:
      serviceAccountName: class-syncer
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: syncer
          image: "class-syncer:0.1.0"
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
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: settings
              mountPath: /etc/class-syncer
              readOnly: true
      volumes:
        - name: settings
          configMap:
            name: class-syncer-settings
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: class-syncer
              class-syncer/shard: "0"
