apiVersion: v2
name: runwire
description: Serve LangChain Deep Agents to any AG-UI frontend, over NATS
version: 0.1.0
appVersion: 0.1.0
dependencies:
  - name: nats
    version: ^1.3.0
    repository: https://nats-io.github.io/k8s/helm/charts/
    condition: nats.enabled
