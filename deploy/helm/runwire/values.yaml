# Built from deploy/Dockerfile. Push it to a registry that your cluster can reach.
image: runwire:0.1.0
imagePullSecrets: []

# Variables for every process, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env:
  RUNWIRE_LOG_FORMAT: json
# Seconds that a process may take to hand over its work. The pods' grace period follows from it.
drainTimeout: 25
# Copies of each stream. It counts when the streams are first created.
streamReplicas: 3

edge:
  replicas: 2
  # A Secret with RUNWIRE_JWT_SECRET, the RUNWIRE_JWKS_URL settings or RUNWIRE_API_KEYS.
  # An edge does not start without one of them.
  secret: runwire-edge
  env: {}
  resources:
    requests: {cpu: 250m, memory: 256Mi}

worker:
  # Your agent on top of the image above. Empty means that image, with the demo.
  image: ""
  targets: ["researcher=runwire_worker.demo:agent"]
  # A Secret with your model's key, if it needs one.
  secret: ""
  env: {}
  concurrency: 64
  # Without KEDA.
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}

keda:
  enabled: true
  # The agents of `worker.targets`.
  agents: [researcher]
  # An edge knows an agent only once a worker has served it, so start with at least one.
  minReplicas: 2
  maxReplicas: 20
  queuedPerWorker: 8

# For a broker of your own, turn `nats.enabled` off and give its URL.
natsUrl: ""

# The NATS project's own chart.
nats:
  enabled: true
  config:
    cluster: {enabled: true, replicas: 3}
    jetstream:
      enabled: true
      fileStore:
        pvc: {size: 20Gi}
  container:
    # Replicated streams need 2.10.27 or newer.
    image: {tag: 2.10.27-alpine}
