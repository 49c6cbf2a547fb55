{{/* Names ignore the release's: the daemon's Leases and Secret have fixed ones, so a namespace holds one release. */}}

{{/* Takes a shard's number. Shard 0 has no suffix, so it keeps its name and URL when shards are added. */}}
{{- define "syncer.shardName" -}}
class-syncer{{ if . }}-{{ . }}{{ end }}
{{- end }}

{{- define "syncer.selector" -}}
app.kubernetes.io/name: class-syncer
{{- end }}

{{/* Takes a shard's number. */}}
{{- define "syncer.shardSelector" -}}
{{ include "syncer.selector" . }}
class-syncer/shard: {{ quote . }}
{{- end }}

{{/* Takes the root context and, optionally, more labels. Those that selectors match cannot be overridden. */}}
{{- define "syncer.labels" -}}
{{- $root := first . }}
{{- $labels := include "syncer.selector" . | fromYaml }}
{{- range concat (rest .) (list $root.Values.commonLabels) }}
{{- $labels = merge $labels (. | default dict) }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/* Takes the root context, a name and, optionally, more labels. */}}
{{- define "syncer.metadata" -}}
{{- $root := first . -}}
name: {{ index . 1 | quote }}
namespace: {{ quote $root.Release.Namespace }}
labels:
  {{- include "syncer.labels" (prepend (slice . 2) $root) | nindent 2 }}
{{- end }}

{{- define "syncer.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default "class-syncer" }}
{{- end }}

{{/*
Takes the root context, Role or ClusterRole, and a name. Gives the binding to the daemon's account,
and then the role up to its `rules`.
*/}}
{{- define "syncer.role" -}}
{{- $root := first . }}
{{- $kind := index . 1 }}
{{- $metadata := include "syncer.metadata" (list $root (last .)) | fromYaml }}
{{- if eq $kind "ClusterRole" }}
{{- $metadata = omit $metadata "namespace" }}
{{- end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ last . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "syncer.serviceAccountName" $root | quote }}
    namespace: {{ quote $root.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
{{- end }}

{{- define "syncer.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes the root context and a shard's number. */}}
{{- define "syncer.webhookUrl" -}}
{{- $root := first . }}
{{- $url := $root.Values.webhook.url }}
{{- if not $url -}}
https://{{ include "syncer.shardName" (last .) }}.{{ $root.Release.Namespace }}.svc
{{- else if and (gt (int $root.Values.shards) 1) (not (contains "{shard}" $url)) }}
{{- fail "webhook.url must contain {shard}: each shard needs an address of its own" }}
{{- else }}
{{- replace "{shard}" (toString (last .)) $url }}
{{- end }}
{{- end }}

{{/*
Takes the root context. Names the owner of TenantStatus's CRD, if that exists and is not this release's.
Helm refuses to take over an object, so of several releases the first upgrades the CRD.
*/}}
{{- define "syncer.otherOwnerOfCRD" -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "tenantstatuses.class-syncer.tenancy.x-k8s.io" }}
{{- $marks := .metadata.annotations | default dict }}
{{- $owner := printf "%s/%s" (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- if ne $owner (printf "%s/%s" $.Release.Namespace $.Release.Name) }}
{{- eq $owner "/" | ternary "no release" (print "the release " $owner) }}
{{- end }}
{{- end }}
{{- end }}
