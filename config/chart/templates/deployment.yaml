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
        {{- include "syncer.shardSelector" $shard | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        {{- /* Only these need a restart. The daemon follows the rest in its file. */}}
        checksum/settings: {{ include "syncer.sourcesAndKinds" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: class-syncer
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: syncer
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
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
          ports:
            - name: metrics
              containerPort: 8080
            {{- if $webhook.enabled }}
            - name: webhook
              containerPort: {{ $webhook.port }}
            {{- end }}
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
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: settings
              mountPath: /etc/class-syncer
              readOnly: true
            {{- if $certSecret }}
            - name: tls
              mountPath: /etc/class-syncer-tls
              readOnly: true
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
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "syncer.shardSelector" $shard | nindent 14 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
