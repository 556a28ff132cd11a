{{- $edge := dict "root" . "role" "edge" "replicas" .Values.edge.replicas "linger" 5 }}
{{- $_ := set $edge "args" (list "edge" "--host" "0.0.0.0") }}
{{- $_ := set $edge "env" (dict
  "RUNWIRE_PROJECT" .Values.edge.project
  "RUNWIRE_LANGGRAPH_API" .Values.edge.langgraphApi
  "RUNWIRE_CLIENT_KEYS" (join "," .Values.edge.clientKeys)
  "RUNWIRE_INDEX_DIR" "/data") }}
{{- include "runwire.deployment" $edge }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-edge
spec:
  selector: {{- include "runwire.labels" $edge | nindent 4 }}
  ports:
    - {name: http, port: 8420}
    - {name: probes, port: 9464}
