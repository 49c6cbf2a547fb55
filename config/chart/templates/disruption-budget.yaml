{{- range $shard := until (int .Values.shards) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "syncer.metadata" (list $ (include "syncer.shardName" $shard)) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "syncer.shardSelector" $shard | nindent 6 }}
{{- end }}
