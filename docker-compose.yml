# The demo agent on NATS, an edge and workers: docker compose up --scale worker=3
x-runwire: &runwire
  build:
    context: .
    dockerfile: deploy/Dockerfile
  environment:
    RUNWIRE_NATS: nats://nats:4222
  depends_on: [nats]
  restart: unless-stopped
  # Longer than RUNWIRE_DRAIN_TIMEOUT, so that runs are handed over.
  stop_grace_period: 35s

services:
  nats:
    image: nats:2.10.27-alpine
    command: [--jetstream, --store_dir, /data]
    volumes: ["nats:/data"]
    restart: unless-stopped

  edge:
    <<: *runwire
    command: [edge, --host, 0.0.0.0]
    # The edge has no authentication, so it is published on loopback only.
    ports: ["127.0.0.1:8420:8420"]

  worker:
    <<: *runwire
    command: [worker, "researcher=runwire_worker.demo:agent"]

volumes:
  nats:
