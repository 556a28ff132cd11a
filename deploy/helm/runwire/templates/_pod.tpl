{{- define "runwire.labels" -}}
app.kubernetes.io/name: runwire
app.kubernetes.io/instance: {{ .root.Release.Name }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{- define "runwire.natsUrl" -}}
{{- if .Values.nats.enabled -}}
{{- /* The NATS chart leaves its own name off a release that has it already. */ -}}
{{- $name := ternary .Release.Name (printf "%s-nats" .Release.Name) (contains "nats" .Release.Name) -}}
nats://{{ .Values.nats.fullnameOverride | default $name }}:4222
{{- else -}}
{{ required "Give natsUrl, or turn nats.enabled on." .Values.natsUrl }}
{{- end }}
{{- end }}

{{- /* A Deployment and its disruption budget. It takes root, role, args, env, replicas and linger,
and in `own` the role's values if they are not under its name. */}}
{{- define "runwire.deployment" -}}
{{- $values := .root.Values }}
{{- $own := .own | default (get $values .role) }}
{{- $defaults := dict
  "RUNWIRE_NATS" (include "runwire.natsUrl" .root)
  "RUNWIRE_REPLICAS" $values.streamReplicas
  "RUNWIRE_SHARDS" $values.shards
  "RUNWIRE_DRAIN_TIMEOUT" $values.drainTimeout
  "RUNWIRE_METRICS_HOST" "0.0.0.0"
  "RUNWIRE_METRICS_PORT" 9464 }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .root.Release.Name }}-{{ .role }}
  labels: {{- include "runwire.labels" . | nindent 4 }}
spec:
  {{- with .replicas }}
  replicas: {{ . }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "runwire.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "runwire.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: {{ add $values.drainTimeout .linger 10 }}
      automountServiceAccountToken: false
      # Services would otherwise become RUNWIRE_* variables.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      {{- if eq .role "edge" }}
      volumes: [{{ merge (dict "name" "index") ($own.indexVolume | default (dict "emptyDir" dict)) | toJson }}]
      {{- end }}
      containers:
        - name: {{ .role }}
          image: {{ $own.image | default $values.image | quote }}
          args: {{ toJson .args }}
          env:
            {{- range $name, $value := mergeOverwrite $defaults .env $values.env $own.env }}
            - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
            {{- end }}
            {{- if $values.nats.enabled }}
            - name: RUNWIRE_NATS_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ .root.Release.Name }}-nats-token, key: token}
            {{- end }}
          {{- if eq .role "edge" }}
          volumeMounts: [{name: index, mountPath: /data}]
          {{- end }}
          {{- with $own.secret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: probes, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with .linger }}
          # It serves on until the cluster has stopped sending it requests.
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ quote . }}]}
          {{- end }}
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .root.Release.Name }}-{{ .role }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "runwire.labels" . | nindent 6 }}
{{- end }}
