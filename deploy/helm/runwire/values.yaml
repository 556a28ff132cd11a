# Built from deploy/Dockerfile. Push it to a registry that your cluster can reach.
image: runwire:0.3.0
imagePullSecrets: []

# Variables for every process, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env:
  RUNWIRE_LOG_FORMAT: json
# Seconds that a process may take to hand over its work. The pods' grace period follows from it.
drainTimeout: 25
# Copies of each stream. It counts when the streams are first created.
streamReplicas: 3
# Streams for events and for checkpoints. It also counts only then.
shards: 1

edge:
  replicas: 2
  # A Secret with RUNWIRE_JWT_SECRET, the RUNWIRE_JWKS_URL settings or RUNWIRE_API_KEYS.
  # An edge does not start without one of them, unless its `project` has `auth`. With that, it takes
  # no JWT settings.
  secret: runwire-edge
  # For a project with `auth` or `http`: an image that holds it, and its langgraph.json in there.
  image: ""
  project: ""
  langgraphApi: false
  # The keys of a run's context and config that clients may set.
  clientKeys: []
  # Each edge needs a volume of its own for its index, which takes about 1 KB for a thread.
  # A new pod builds it again. Empty means an emptyDir.
  indexVolume: {}
  env: {}
  resources:
    requests: {cpu: 250m, memory: 256Mi}

worker:
  # Your agent on top of the image above. Empty means that image, with the demo.
  image: ""
  targets: ["researcher=runwire_worker.demo:agent"]
  # The name of this release, for `runwire rollout`. Empty means a digest of the code.
  version: ""
  # A Secret with your model's key, if it needs one.
  secret: ""
  env: {}
  # Graph processes in each pod. Each uses up to one core, so raise `resources` with it.
  processes: 1
  # Runs at a time in each of them.
  concurrency: 64
  # The part of those that one user may fill. Set 1 if all requests come with one service key.
  userShare: 0.75
  # Without KEDA.
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}

# A second set of workers, for a release that is on trial. It has the other values of `worker`.
canary:
  enabled: false
  image: ""
  version: ""
  replicas: 1
  env: {}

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

# The token of the NATS below. Empty means a random one, which upgrades keep. Set it if a tool only
# renders this chart, as Argo CD does. It must start with a letter.
natsToken: ""
# Lets only this release's pods reach that NATS.
networkPolicy: true

# The NATS project's own chart.
nats:
  enabled: true
  config:
    cluster: {enabled: true, replicas: 3}
    jetstream:
      enabled: true
      fileStore:
        pvc: {size: 20Gi}
      merge:
        # How much a node loses in a power cut. The other replicas still have it. Set `always` for
        # a single node, or if all nodes can lose power together. Each write then waits for the disk.
        sync_interval: 2m
    merge:
      authorization: {token: "<< $TOKEN >>"}
  container:
    image: {tag: 2.15.1-alpine}
    env:
      TOKEN:
        valueFrom:
          secretKeyRef:
            name: {$tplYaml: "{{ .Release.Name }}-nats-token"}
            key: token
  natsBox: {enabled: false}
