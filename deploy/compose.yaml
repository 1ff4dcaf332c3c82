# A cluster on one host. docs/guides/deploy.md says how to use it. Every port is published on loopback alone.
name: memsweep

x-memsweep: &memsweep
  image: ${MEMSWEEP_IMAGE:-memsweep}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-client-environment: &client
  MEMSWEEP_COORDINATOR: http://coordinator:7070
  MEMSWEEP_TOKEN: ${MEMSWEEP_TOKEN:?set it to any secret text, in the environment or in deploy/.env}

x-server-environment: &server
  <<: *client
  MEMSWEEP_REDIS: redis://redis:6379
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
  OTEL_METRIC_EXPORT_INTERVAL: "10000"

services:
  coordinator:
    <<: *memsweep
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [coordinator, --listen=0.0.0.0:7070, "--store=/var/lib/memsweep/${STORE:-store}"]
    environment:
      <<: *server
      MEMSWEEP_NOTIFY: ${MEMSWEEP_NOTIFY:-}
      # `memsweep delete` has SQLite copy the store, and /tmp is in memory.
      SQLITE_TMPDIR: /var/lib/memsweep
    ports: [127.0.0.1:7070:7070]
    volumes: [store:/var/lib/memsweep]
    healthcheck: { test: [CMD, memsweep, status], interval: 10s, timeout: 30s }
    stop_grace_period: 45s
    restart: unless-stopped

  worker:
    <<: *memsweep
    # The coordinator's service builds it.
    pull_policy: never
    command: [worker, --drain=10m]
    environment: *server
    # Providers' keys, and any MEMSWEEP_KEY_ORIGIN. No other service gets them.
    env_file: [{ path: keys.env, required: false }]
    deploy: { replicas: 2 }
    # So that workers stop first, and can hand in their replies.
    depends_on: [coordinator, redis]
    stop_grace_period: 10m45s
    restart: unless-stopped

  ui:
    <<: *memsweep
    pull_policy: never
    command: [ui, --listen=0.0.0.0:7072]
    # Without a token of its own, it asks for the cluster's.
    environment: { <<: *client, MEMSWEEP_UI_TOKEN: "${MEMSWEEP_UI_TOKEN:-}" }
    ports: [127.0.0.1:7072:7072]
    restart: unless-stopped

  # docker compose run --rm client run sweep.toml
  client:
    <<: *memsweep
    pull_policy: never
    profiles: [client]
    environment: { <<: *client, MEMSWEEP_DATA_DIR: /var/lib/memsweep/datasets }
    working_dir: /sweeps
    volumes: [./sweeps:/sweeps:ro, datasets:/var/lib/memsweep]

  redis:
    image: redis:7.4-alpine
    # It keeps nothing, since the coordinator fills its lanes again.
    command: [redis-server, --bind, 0.0.0.0, --port, "6379", --save, ""]
    expose: ["6379"]
    healthcheck: { test: [CMD, redis-cli, -e, -p, "6379", ping] }
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector:0.135.0
    volumes: [./collector.yaml:/etc/otelcol/config.yaml:ro]
    restart: unless-stopped

  phoenix:
    image: arizephoenix/phoenix:version-20.26.1
    environment: { PHOENIX_WORKING_DIR: /traces, PHOENIX_TELEMETRY_ENABLED: "false" }
    ports: [127.0.0.1:6006:6006]
    volumes: [traces:/traces]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: [./prometheus.yaml:/etc/prometheus/prometheus.yml:ro, metrics:/prometheus]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    ports: [127.0.0.1:3000:3000]
    volumes:
      - ./grafana/dashboard.json:/etc/grafana/dashboard.json:ro
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
    restart: unless-stopped

volumes: { store: {}, datasets: {}, traces: {}, metrics: {} }
