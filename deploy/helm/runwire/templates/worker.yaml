{{- $sets := dict "worker" .Values.worker }}
{{- if .Values.canary.enabled }}
{{- $own := dict
  "image" (required "A canary needs canary.image." .Values.canary.image)
  "version" (required "A canary needs canary.version." .Values.canary.version) }}
{{- $_ := set $sets "canary" (mergeOverwrite (deepCopy .Values.worker) .Values.canary $own) }}
{{- end }}
{{- range $role, $own := $sets }}
{{- $workers := dict "root" $ "role" $role "own" $own "linger" 0 }}
{{- $flags := list "--concurrency" (toString $own.concurrency) }}
{{- $_ := set $workers "args" (concat (list "worker") $own.targets $flags) }}
{{- $isScaled := and $.Values.keda.enabled (eq $role "worker") }}
{{- $_ := set $workers "replicas" (ternary 0 $own.replicas $isScaled) }}
{{- $_ := set $workers "env" (dict
  "RUNWIRE_AGENT_VERSION" $own.version
  "RUNWIRE_PROCESSES" $own.processes
  "RUNWIRE_USER_SHARE" $own.userShare) }}
---
{{ include "runwire.deployment" $workers }}
{{- end }}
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
