# No image is published: build the Dockerfile and push it to your own registry.
image:
  repository: class-syncer
  tag: ""  # default: the chart's appVersion
  digest: ""  # sha256:..., which then counts instead of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The daemon's settings file. RBAC follows its sources, kinds and policies; only the first two restart the pods.
settings: {}
  # mode: warn         # the chart's default: a first install removes no tenant-made class
  # sources: [secret]  # the chart's default, with virtualcluster where the cluster serves that API
  # withdrawal: safe   # the daemon's default: a class that is no longer offered stays while claims use it

shards: 1    # each serves its share of the tenants
replicas: 2  # for each shard: all answer admission, and the leader syncs
logLevel: info

serviceAccount:
  create: true
  name: ""  # default: class-syncer
  labels: {}
  annotations: {}

rbac:
  create: true  # false if you grant the permissions yourself
  # These features are switched by their permissions.
  aliases: true              # write StorageClasses in super, and list claims there to see which are in use
  provisioningStalled: true  # read claims and Events in super, for virtualcluster, vcluster and k3k
  quotas: true               # read ResourceQuotas in super, and tell tenants what is left of theirs

tenantStatus:
  installCRD: true  # false if you install CRDs yourself. It outlives an uninstall

webhook:
  enabled: true
  # Where tenant apiservers reach the daemon. Default: the shard's Service, by its cluster DNS name.
  # {shard} stands for the shard's number, and is required with several shards.
  url: ""
  # The pods' port; the Service's is 443. Set 8443 for vclusters that have their network policy on.
  port: 9443
  # A Secret with tls.crt, tls.key and, unless a public CA signed them, ca.crt.
  # Default: the daemon makes and renews its own.
  certSecret: ""
  service:
    type: ClusterIP
    annotations: {}

# The requests suit about 200 tenants in a shard, and the limit 1,000. See docs/performance.md.
resources:
  requests:
    cpu: 100m
    memory: 192Mi
  limits:
    memory: 768Mi

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false  # a ConfigMap for Grafana's sidecar
  labels:
    grafana_dashboard: "1"

# Keeps the pods that platforms sync from tenants off the metrics port, which names every tenant.
networkPolicy:
  enabled: true
  # NetworkPolicy peers that may scrape. An empty list admits every pod. No selector admits a tenant's pod.
  # A scraper outside the pod network needs an ipBlock.
  metricsFrom: []
  # NetworkPolicy peers that may call the webhook. An empty list admits everyone.
  webhookFrom: []
  # Egress rules, which must cover DNS, super and every tenant. An empty list limits nothing.
  egress: []

# These meet the restricted Pod Security level. Set a key to null to drop it, but for allowPrivilegeEscalation.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
# A constraint with no labelSelector selects one shard's pods.
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}

commonLabels: {}  # on every object, and on the pods
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
