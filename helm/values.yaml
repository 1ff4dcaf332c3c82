image:
  # A released chart names its own image. From a checkout, build deploy/Dockerfile and name that.
  repository: memsweep
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

auth:
  # A Secret with `token`, `redis-password` (letters and digits) for the bundled Redis, and `ui-token` for `ui`.
  # Left empty, all are generated once. Tools that only render a chart would make new ones each time.
  existingSecret: ""

# For every pod. The coordinator, a pool, Redis and the sweep each add their own.
podAnnotations: {}
podLabels: {}
# For every pod but Redis's. The coordinator, a pool and the sweep each add their own.
extraVolumes: []
extraVolumeMounts: []

# Laid over what the `restricted` level demands. Any user will do, and fsGroup lets it write the store.
# On OpenShift, which picks its own, set all three to null.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

# No pod calls Kubernetes, so none mounts the account's token.
serviceAccount:
  create: false
  # Default: the release's name if it is created, or else the namespace's default account.
  name: ""
  annotations: {}

# PEM certificates to trust beside the system's: for providers, downloads, webhooks and collectors.
caBundle:
  # One of these.
  existingConfigMap: ""
  existingSecret: ""
  key: ca.crt

# The coordinator's gRPC port, 7070. Use TLS with any type but ClusterIP, or the token travels in the clear.
service:
  type: ClusterIP
  annotations: {}
  # 0 lets Kubernetes pick one.
  nodePort: 0
  loadBalancerSourceRanges: []

# To that port. It tells ingress-nginx to speak gRPC; another controller needs its own annotation.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # As in [{ host: memsweep.example.org }].
  hosts: []
  # As in an Ingress. Most controllers take gRPC only over TLS.
  tls: []

# The coordinator's /metrics, at port 7071 of the Service NAME-metrics. It takes no token and names sweeps.
metrics:
  # Lets networkPolicy.prometheusNamespace reach it.
  enabled: false
  # Needs the Prometheus Operator. It implies `metrics.enabled`.
  serviceMonitor:
    enabled: false
    # Default: Prometheus's own.
    interval: ""
    # Those that your Prometheus selects by.
    labels: {}

# `memsweep ui`, at port 7072 of the Service NAME-ui. Its token shows every sweep, and can change none.
ui:
  enabled: false
  # The names that it answers to besides localhost, such as that of your own Ingress.
  hosts: []
  # The peers that may reach it. A port-forward needs none.
  clients: []
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 2Gi }
  scheduling: {}
  podAnnotations: {}
  podLabels: {}

coordinator:
  lease: 30s
  # The [ceilings] of the coordinator's settings, as TOML. A change takes a minute or two, and no restart.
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
  podAnnotations: {}
  podLabels: {}
  extraVolumes: []
  extraVolumeMounts: []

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
  # Makes `sweep.files` its systems' folder, so that a system's code need not be in the image.
  sweepFiles: false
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
  podAnnotations: {}
  podLabels: {}
  extraVolumes: []
  extraVolumeMounts: []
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
  podAnnotations: {}
  podLabels: {}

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
  # Peers, beside the release's own pods, that may reach the coordinator. With none, an Ingress or a
  # Service of another type opens its gRPC port to all.
  clients: []
  # Where KEDA and Prometheus run.
  kedaNamespace: keda
  prometheusNamespace: monitoring
  # Egress rules. With any, workers reach only these, the release's pods and DNS.
  workerEgress: []

# A Job that submits a sweep and prints its report. An upgrade runs it again if it has changed or failed.
sweep:
  # The sweep file's text: --set-file sweep.file=sweep.toml
  file: ""
  # Files that go beside it, such as prompts or a system's code, by name.
  files: {}
  # Any of repository, tag and pullPolicy. The Job starts each bridged system once, so it needs their runtime.
  image: {}
  # Whose sweep it is, as for `memsweep run --owner`. Default: the release's name.
  owner: ""
  # After an upgrade, how long a new Job waits for pools to be replaced and ceilings to arrive. Too
  # short, and it meets the fault that the upgrade mends.
  upgradeDelaySeconds: 90
  # More flags for `memsweep run`, but not --fresh or --run-budget: the pod may run twice.
  args: []
  env: {}
  # A claim to mount at /datasets, for a benchmark's `path`. Without a path, data is downloaded.
  dataClaim: ""
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 2Gi }
  scheduling: {}
  podAnnotations: {}
  podLabels: {}
  extraVolumes: []
  extraVolumeMounts: []
