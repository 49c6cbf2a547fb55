{{- /*
Metrics name every tenant. A tenant chooses its pods' other labels, and under VirtualCluster its namespaces' too,
so every peer also needs these to be absent. Platforms set them on the pods that they sync. k3k before 1.2 drops
its label when a pod is updated, so the namespaces in which its own network policy can be turned off count too.
*/}}
{{- define "syncer.tenantLabels" -}}
podSelector: [vcluster.loft.sh/managed-by, tenancy.x-k8s.io/vcname, k3k.io/clusterName]
namespaceSelector: [policy.k3k.io/policy-name]
{{- end }}

{{- /* Takes a NetworkPolicy peer, and gives it as JSON. One with no namespaceSelector stays in our namespace. */}}
{{- define "syncer.withoutTenants" -}}
{{- $peer := deepCopy . }}
{{- if not $peer.ipBlock }}
{{- $_ := set $peer "podSelector" ($peer.podSelector | default dict) }}
{{- end }}
{{- range $field, $keys := include "syncer.tenantLabels" . | fromYaml }}
{{- $selector := get $peer $field }}
{{- if kindIs "map" $selector }}
{{- range $keys }}
{{- $absent := dict "key" . "operator" "DoesNotExist" }}
{{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $absent) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $peer }}
{{- end }}

{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $scrapers := list }}
{{- range .metricsFrom | default (list (dict "namespaceSelector" dict)) }}
{{- $scrapers = append $scrapers (include "syncer.withoutTenants" . | fromJson) }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "syncer.metadata" (list $ "class-syncer") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "syncer.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    # The kubelet's probes need no rule: a pod's own node always reaches it.
    - ports: [{port: metrics}]
      from:
        {{- toYaml $scrapers | nindent 8 }}
    {{- if $.Values.webhook.enabled }}
    - ports: [{port: webhook}]
      {{- with .webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with .egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
