{{- if .Values.nats.enabled }}
{{- $name := printf "%s-nats-token" .Release.Name }}
{{- $kept := dig "data" "token" "" (lookup "v1" "Secret" .Release.Namespace $name) | b64dec }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  token: {{ coalesce .Values.natsToken $kept (randAlpha 40) | b64enc }}
{{- if .Values.networkPolicy }}
{{- $nats := dict "app.kubernetes.io/name" "nats" "app.kubernetes.io/instance" .Release.Name }}
{{- $ours := dict "app.kubernetes.io/name" "runwire" "app.kubernetes.io/instance" .Release.Name }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-nats
spec:
  podSelector: {matchLabels: {{ toJson $nats }}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {{ toJson $ours }}}}]
      ports: [{port: 4222}]
    - from: [{podSelector: {matchLabels: {{ toJson $nats }}}}]
      ports: [{port: 6222}]
{{- end }}
{{- end }}
