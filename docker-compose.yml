# docker compose up --scale worker=3
# The console is on http://localhost:8420, and the traces are on http://localhost:16686.
name: runwire

x-environment: &environment
  RUNWIRE_NATS: nats://nats:4222
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://traces:4318/v1/traces
  RUNWIRE_METRICS_PORT: "9464"
  RUNWIRE_SHARDS: ${RUNWIRE_SHARDS:-1}

x-runwire: &runwire
  build:
    context: .
    dockerfile: deploy/Dockerfile
  # NATS makes up its token at its first start, and leaves it in this volume.
  entrypoint: [sh, -c, 'RUNWIRE_NATS_TOKEN=$$(cat /run/nats/token) exec runwire "$$@"', runwire]
  volumes: [&token "token:/run/nats:ro"]
  networks: [default, broker]
  environment: *environment
  depends_on:
    nats: {condition: service_healthy}
  restart: unless-stopped
  init: true
  # Longer than RUNWIRE_DRAIN_TIMEOUT, so that runs are handed over.
  stop_grace_period: 35s
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import os, urllib.request as u; u.urlopen(f"http://127.0.0.1:{os.environ['RUNWIRE_METRICS_PORT']}/readyz")
    interval: 5s
    start_period: 30s

x-edge: &edge
  <<: *runwire
  # With no secret or key below, anyone who reaches the proxy can use it.
  command: [edge, --host, 0.0.0.0, --allow-unauthenticated]
  environment:
    <<: *environment
    RUNWIRE_JWT_SECRET: ${RUNWIRE_JWT_SECRET:-}
    RUNWIRE_JWKS_URL: ${RUNWIRE_JWKS_URL:-}
    RUNWIRE_JWT_ISSUER: ${RUNWIRE_JWT_ISSUER:-}
    RUNWIRE_JWT_AUDIENCE: ${RUNWIRE_JWT_AUDIENCE:-}
    RUNWIRE_API_KEYS: ${RUNWIRE_API_KEYS:-}
    RUNWIRE_CORS_ORIGINS: ${RUNWIRE_CORS_ORIGINS:-local}
    RUNWIRE_LANGGRAPH_API: ${RUNWIRE_LANGGRAPH_API:-false}
    RUNWIRE_A2A: ${RUNWIRE_A2A:-false}
    RUNWIRE_MCP: ${RUNWIRE_MCP:-false}
    RUNWIRE_CLIENT_KEYS: ${RUNWIRE_CLIENT_KEYS:-}
    RUNWIRE_PROJECT: ${RUNWIRE_PROJECT:-}
    RUNWIRE_DAILY_TOKENS: ${RUNWIRE_DAILY_TOKENS:-0}
    RUNWIRE_NEEDS_APPROVER: ${RUNWIRE_NEEDS_APPROVER:-}
    RUNWIRE_APPROVAL_TIMEOUT: ${RUNWIRE_APPROVAL_TIMEOUT:-0}
    RUNWIRE_WEBHOOK_URL: ${RUNWIRE_WEBHOOK_URL:-}
    RUNWIRE_WEBHOOK_SECRET: ${RUNWIRE_WEBHOOK_SECRET:-}
    RUNWIRE_OPERATOR_WEBHOOK_SECRET: ${RUNWIRE_OPERATOR_WEBHOOK_SECRET:-}
    RUNWIRE_INDEX_DIR: /data

services:
  nats:
    image: nats:2.15.1-alpine
    entrypoint:
      - sh
      - -c
      - |
        test -s /run/nats/token || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' > /run/nats/token
        echo "jetstream { sync_interval: \"$$NATS_SYNC_INTERVAL\" }" > /run/nats/nats.conf
        exec nats-server --config /run/nats/nats.conf --auth "$$(cat /run/nats/token)" "$$@"
      - nats-server
    environment:
      # This is the only node, so it syncs each write to disk before it acknowledges it. With a
      # time such as 2m it is faster, and a power cut loses up to that much.
      NATS_SYNC_INTERVAL: ${NATS_SYNC_INTERVAL:-always}
    command: [--jetstream, --store_dir, /data, --http_port, "8222"]
    volumes: ["nats:/data", "token:/run/nats"]
    networks: [broker]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      start_period: 30s

  edge-1:
    <<: *edge
    volumes: [*token, "index-1:/data"]
  edge-2:
    <<: *edge
    volumes: [*token, "index-2:/data"]

  proxy:
    image: nginx:1.28-alpine
    environment:
      LISTEN: "8420"
      HOSTS: ${RUNWIRE_HOSTS:-localhost 127.0.0.1}
      EDGE_1: edge-1:8420
      EDGE_2: edge-2:8420
    volumes: ["./deploy/proxy.conf.template:/etc/nginx/templates/default.conf.template:ro"]
    ports: ["127.0.0.1:8420:8420"]
    depends_on:
      edge-1: {condition: service_healthy}
      edge-2: {condition: service_healthy}
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8420/readyz"]
      interval: 5s

  worker:
    <<: *runwire
    command: [worker, "researcher=runwire_worker.demo:agent"]
    environment:
      <<: *environment
      RUNWIRE_PROCESSES: ${RUNWIRE_PROCESSES:-1}
      RUNWIRE_USER_SHARE: ${RUNWIRE_USER_SHARE:-0.75}
      RUNWIRE_MAX_RUN_TOKENS: ${RUNWIRE_MAX_RUN_TOKENS:-0}
      RUNWIRE_MAX_RUN_COST: ${RUNWIRE_MAX_RUN_COST:-0}
      RUNWIRE_AGENT_VERSION: ${RUNWIRE_AGENT_VERSION:-}

  sink:
    <<: *runwire
    command: [analytics, sink]
    environment:
      <<: *environment
      RUNWIRE_DIR: /data
    volumes: [*token, "analytics:/data"]

  traces:
    image: jaegertracing/jaeger:2.10.0
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

networks:
  broker: {internal: true}

volumes:
  nats:
  token:
  index-1:
  index-2:
  analytics:
