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
  {{- /* A worker's agents share its slots, so their runs are added up. */}}
  {{- $queued := list }}
  {{- $running := list }}
  triggers:
    {{- range $number, $agent := .Values.keda.agents }}
    {{- $queued = append $queued (printf "queued_%d" $number) }}
    {{- $running = append $running (printf "running_%d" $number) }}
    {{- range $kind := list "queued" "running" }}
    - type: metrics-api
      name: {{ $kind }}_{{ $number }}
      metadata:
        url: http://{{ $.Release.Name }}-edge.{{ $.Release.Namespace }}.svc:9464/metrics
        format: prometheus
        valueLocation: {{ printf "runwire_runs_%s{gen_ai_agent_name=%q}" $kind $agent | quote }}
        targetValue: "1"
    {{- end }}
    {{- end }}
  advanced:
    scalingModifiers:
      {{- /* It gives the number of workers. An empty queue alone would scale busy ones down. */}}
      {{- $slots := mulf .Values.worker.processes .Values.worker.concurrency 0.75 }}
      formula: max(({{ join " + " $queued }}) / {{ .Values.keda.queuedPerWorker }}, ({{ join " + " $running }}) / {{ $slots }})
      target: "1"
      metricType: AverageValue
{{- end }}
