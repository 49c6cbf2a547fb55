{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "syncer.metadata" (list . "class-syncer" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  {{- /* The alerts and the dashboard expect job="class-syncer". */}}
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "syncer.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "syncer.metadata" (list . "class-syncer" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- $expected := printf "expr: vector(%d)" (int .Values.shards) }}
  {{- .Files.Get "monitoring/alerts.yaml" | replace "expr: vector(1)" $expected | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "syncer.metadata" (list . "class-syncer-dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  class-syncer.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
