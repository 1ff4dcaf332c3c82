image: { tag: old }
caBundle: { existingConfigMap: provider-ca }
serviceAccount: { create: true }
service: { type: NodePort, nodePort: 30070 }
metrics: { enabled: true }

coordinator:
  resources: &small { requests: { cpu: 100m, memory: 128Mi } }
  ceilings: |
    [[ceilings.providers]]
    origin = "https://10.0.0.1:8443"
    concurrency = 2

workers:
  default:
    image: { tag: old-runtimes }
    resources: *small
    allowSystems: ["module: notes"]
    sweepFiles: true
    # The fault that an upgrade mends.
    secrets: [wrong-key]
    keyOrigins: { SIM_API_KEY: "https://10.0.0.1:8443" }

sweep:
  image: { tag: old-runtimes }
  resources: *small
  args: [--format=json]
  extraVolumes: [{ name: sample, configMap: { name: sample } }]
  extraVolumeMounts: [{ name: sample, mountPath: /datasets/simple_test_set }]
