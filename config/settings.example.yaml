# Settings for `syncer run --config`. Every key is optional; docs/reference.md has the defaults.
# An empty file is an error: write {} to ask for the defaults.
# The daemon follows changes to this file, but for sources and kinds. Check it with `syncer validate --config`.

contact: "storage@example.com" # ends every refusal and warning
sources: [secret, virtualcluster, vcluster] # also k3k, cluster-api, kamaji. Of two with one id, the earlier wins
kinds: [StorageClass, VolumeSnapshotClass, CustomResourceDefinition]

mode: enforce # for tenant-made classes. enforce: refuse, and remove if unused; warn: only explain; allow: say nothing
gracePeriod: 5m # from the notice to the removal
withdrawDelay: 30s # longer than a chart upgrade takes to delete and recreate a class
withdrawal: safe # the default: a copy stays while claims use it, and so does a tenant's last class. Or: prompt
stallAfter: 2m # how long a claim waits for its provisioner in super before the tenant is told
shareCatalogue: false # true lets every user of a tenant read its classes and quota, in kube-public
dropMetadata: ["finance.example.com/*"] # label and annotation keys that stay in super

# The first policy that matches wins. What it omits is as for a tenant with no match.
policies:
  # Label a tenant to keep the daemon out of it, for example during a restore.
  - name: maintenance
    tenantSelector:
      matchLabels: {maintenance: "true"}
    paused: true

  # One team gets every class, gold included, and picks its own default.
  - name: ml-team
    tenantSelector:
      matchExpressions:
        - {key: example.com/ml-team, operator: Exists}
    tenantChoosesDefault: true
    gracePeriod: 7d
    contact: "#ml-storage"
    keep: # its backup operator needs a class of its own
      provisioners: ["s3.csi.example.com"]

  # Tenants in development namespaces default to cheap disks, and a mistyped class is refused.
  - name: development
    namespaceSelector:
      matchLabels: {env: dev}
    classSelector: &not-gold
      matchExpressions:
        - {key: tier, operator: NotIn, values: [gold]}
    defaultClass: cheap
    claims: deny

  # Tenants with their own nodes, whose KubeVirt CSI driver makes their volumes in super.
  - name: guests
    tenantSelector:
      matchLabels: {example.com/nodes: kubevirt}
    classSelector: *not-gold
    passThrough: kubevirt # or harvester. The default is none
    shareCatalogue: true

  # Without this last policy, every other tenant would be offered gold too.
  - name: everyone-else
    classSelector: *not-gold

# Every exception that matches adds to the tenant's policy. None takes anything away.
exceptions:
  - name: blue-migration
    tenants: ["team-blue/*"] # ids, with * and ?
    offer: [premium] # published StorageClasses; their aliases come too
    keep: {names: [nfs]}
    until: 2030-03-01 # the start of that day, UTC. Leave it out for no end
