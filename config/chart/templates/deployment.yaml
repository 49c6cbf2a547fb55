{{- $webhook := .Values.webhook }}
{{- $certSecret := and $webhook.enabled $webhook.certSecret }}
{{- range $shard := until (int .Values.shards) }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "syncer.metadata" (list . (include "syncer.shardName" $shard)) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "syncer.shardSelector" $shard | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "syncer.labels" (list . (include "syncer.shardSelector" $shard | fromYaml) .Values.podLabels) | nindent 8 }}
      annotations:
        {{- /* Only these need a restart. The daemon follows the rest in its file. */}}
        checksum/settings: {{ include "syncer.sourcesAndKinds" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "syncer.serviceAccountName" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      {{- /* A stopping pod answers admission until the endpoints have let go of it, and stores its statuses. */}}
      terminationGracePeriodSeconds: 45
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: syncer
          image: {{ include "syncer.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/class-syncer/settings.yaml
            - --namespace={{ .Release.Namespace }}
            - --leader-elect
            - --shard={{ $shard }}/{{ .Values.shards }}
            - --log-level={{ .Values.logLevel }}
            - --metrics-bind-address=:8080
            {{- if $webhook.enabled }}
            - --webhook-bind-address=:{{ $webhook.port }}
            - --webhook-url={{ include "syncer.webhookUrl" (list . $shard) }}
            {{- end }}
            {{- if $certSecret }}
            - --webhook-cert-dir=/etc/class-syncer-tls
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            {{- if $webhook.enabled }}
            - name: webhook
              containerPort: {{ $webhook.port }}
            {{- end }}
          {{- /* Ten minutes: on a starved node, Python's imports alone have taken over one. */}}
          startupProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - name: settings
              mountPath: /etc/class-syncer
              readOnly: true
            {{- if $certSecret }}
            - name: tls
              mountPath: /etc/class-syncer-tls
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          configMap:
            name: class-syncer-settings
        {{- if $certSecret }}
        - name: tls
          secret:
            secretName: {{ quote $certSecret }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- $pods := dict "matchLabels" (include "syncer.shardSelector" $shard | fromYaml) }}
        {{- range .Values.topologySpreadConstraints }}
        {{- list (set (deepCopy .) "labelSelector" (.labelSelector | default $pods)) | toYaml | nindent 8 }}
        {{- end }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
