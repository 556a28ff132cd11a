apiVersion: v2
name: runwire
description: Serve LangGraph agents to AG-UI and LangGraph clients, durably, over NATS
version: 0.3.0
appVersion: 0.3.0
dependencies:
  - name: nats
    version: ~2.15.0
    repository: https://nats-io.github.io/k8s/helm/charts/
    condition: nats.enabled
