{{- /* Metrics name every tenant, so they stay off the webhook's Service, which may be a load balancer. */ -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "syncer.metadata" (list . "class-syncer-metrics" (dict "app.kubernetes.io/component" "metrics")) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "syncer.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- if .Values.webhook.enabled }}
{{- range $shard := until (int .Values.shards) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "syncer.metadata" (list $ (include "syncer.shardName" $shard)) | nindent 2 }}
  {{- with $.Values.webhook.service.annotations }}
  annotations:
    {{- toYaml . | replace "{shard}" (toString $shard) | nindent 4 }}
  {{- end }}
spec:
  type: {{ $.Values.webhook.service.type }}
  selector:
    {{- include "syncer.shardSelector" $shard | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
{{- end }}
{{- end }}
