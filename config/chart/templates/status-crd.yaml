{{- /* Made from syncer/rules/status/model.py by `make manifests`. Do not edit. */}}
{{- /* Not in crds/, which an upgrade skips. */}}
{{- if and .Values.tenantStatus.installCRD (not (include "syncer.otherOwnerOfCRD" .)) }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantstatuses.class-syncer.tenancy.x-k8s.io
  labels:
    {{- include "syncer.labels" (list .) | nindent 4 }}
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
{{- end }}
