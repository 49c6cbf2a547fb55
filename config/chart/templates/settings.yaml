apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "syncer.metadata" (list . "class-syncer-settings") | nindent 2 }}
data:
  settings.yaml: |
    {{- include "syncer.settings" . | nindent 4 }}
