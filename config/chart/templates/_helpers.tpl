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

{{/* Takes the root context, a name and, optionally, more labels. */}}
{{- define "syncer.metadata" -}}
{{- $root := first . -}}
name: {{ index . 1 }}
namespace: {{ quote $root.Release.Namespace }}
labels:
  {{- include "syncer.selector" . | nindent 2 }}
  {{- with slice . 2 | first }}
  {{- toYaml . | nindent 2 }}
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
