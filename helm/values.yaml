image:
  # A released chart names its own image. From a checkout, build deploy/Dockerfile and name that.
  repository: memsweep
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

auth:
  # A Secret with `token`, and `redis-password` (letters and digits) for the bundled Redis. Left
  # empty, both are generated once. Tools that only render a chart would make new ones each time.
  existingSecret: ""

coordinator:
  lease: 30s
  # The [ceilings] of the coordinator's settings, as TOML.
  ceilings: ""
  notify:
    # A Secret with the `url` of a webhook, which is told when any sweep ends or needs a person.
    existingSecret: ""
    # How long without progress is a stall.
    stall: 30m
  # The store's folder on the volume. Another name switches to a restored backup.
  store: store
  # A block volume: SQLite needs its locks. It outlives the release.
  storage:
    size: 20Gi
    className: ""
    existingClaim: ""
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 2Gi }
  # Any of nodeSelector, tolerations, affinity, topologySpreadConstraints and priorityClassName.
  scheduling: {}

# Pools of workers, by name. Each is laid over `poolDefaults` key by key, so one that requests more than
# their memory limit has to raise that too. `enabled: false` removes one.
workers:
  default: {}

poolDefaults:
  enabled: true
  replicas: 2
  # Any of repository, tag and pullPolicy, in place of the chart's.
  image: {}
  # The lanes that it serves, as for `memsweep worker --lanes`. Empty is all.
  lanes: []
  # The bridged systems that it may run, as for `memsweep worker --allow-system`. Its image must have them.
  allowSystems: []
  # Existing Secrets, whose keys become variables. No other pod gets them.
  secrets: []
  # Where a key may be sent, as VARIABLE: ORIGIN. A well-known provider's needs no entry.
  keyOrigins: {}
  env: {}
  # Each worker's calls in flight to one provider. 0 is the provider's own limit, or 32.
  concurrency: 0
  # How long a stopping worker waits for its calls. Keep it at the longest `timeout` of a provider.
  drainSeconds: 600
  # The disruption budget.
  maxUnavailable: 1
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 2Gi }
  scheduling: {}
  # Needs KEDA. It replaces `replicas`.
  autoscaling:
    enabled: false
    minReplicas: 0
    maxReplicas: 8
    # Ready and running jobs in the pool's lanes, for each worker.
    jobsPerWorker: 64
    # How long there must be none before the last worker goes.
    cooldownSeconds: 300

redis:
  # A Secret with the `url` of an outside Redis, which replaces the bundled one.
  existingSecret: ""
  # The key in that Secret of the certificate that signed Redis's. Default: the system's.
  caKey: ""
  image: redis:7.4-alpine
  resources:
    requests: { cpu: 100m, memory: 64Mi }
    limits: { memory: 512Mi }
  scheduling: {}

tls:
  # A TLS Secret for the name of the coordinator's Service.
  existingSecret: ""
  # The key in it of the certificate that signed it. Empty trusts the system's.
  caKey: ca.crt

telemetry:
  # An OTLP endpoint turns it on.
  endpoint: ""
  protocol: http/protobuf
  # A Secret whose `headers` are OTEL_EXPORTER_OTLP_HEADERS.
  existingSecret: ""
  # More OTEL_* variables.
  env: {}

networkPolicy:
  enabled: true
  # Peers, beside the release's own pods, that may reach the coordinator.
  clients: []
  # Where KEDA runs.
  kedaNamespace: keda
  # Egress rules. With any, workers reach only these, the release's pods and DNS.
  workerEgress: []

# A Job that submits a sweep and prints its report. It runs again only when it has changed.
sweep:
  # The sweep file's text: --set-file sweep.file=sweep.toml
  file: ""
  # Files that go beside it, such as prompts, by name.
  files: {}
  # More flags for `memsweep run`, but not --fresh or --run-budget: the pod may run twice.
  args: []
  env: {}
  # A claim to mount at /datasets, for a benchmark's `path`. Without a path, data is downloaded.
  dataClaim: ""
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 2Gi }
  scheduling: {}
