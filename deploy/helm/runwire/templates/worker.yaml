{{- $worker := dict "root" . "role" "worker" "linger" 0 }}
{{- $flags := list "--concurrency" (toString .Values.worker.concurrency) }}
{{- $_ := set $worker "args" (concat (list "worker") .Values.worker.targets $flags) }}
{{- $_ := set $worker "replicas" (ternary 0 .Values.worker.replicas .Values.keda.enabled) }}
{{- $_ := set $worker "env" (dict
  "RUNWIRE_PROCESSES" .Values.worker.processes
  "RUNWIRE_USER_SHARE" .Values.worker.userShare) }}
{{- include "runwire.deployment" $worker }}
{{- if .Values.keda.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .Release.Name }}-worker
spec:
  scaleTargetRef: {name: {{ .Release.Name }}-worker}
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  pollingInterval: 10
  triggers:
    {{- /* An empty queue alone would scale busy workers down. */}}
    {{- $targets := dict "queued" .Values.keda.queuedPerWorker "running" (mulf .Values.worker.processes .Values.worker.concurrency 0.75) }}
    {{- range $agent := .Values.keda.agents }}
    {{- range $kind, $target := $targets }}
    - type: metrics-api
      metadata:
        url: http://{{ $.Release.Name }}-edge.{{ $.Release.Namespace }}.svc:9464/metrics
        format: prometheus
        valueLocation: {{ printf "runwire_runs_%s{gen_ai_agent_name=%q}" $kind $agent | quote }}
        targetValue: {{ quote $target }}
    {{- end }}
    {{- end }}
{{- end }}
