imagePullSecrets: []

# Confines Muster to these namespaces, which must exist. Empty for all but Kubernetes' own.
namespaces: []
# With `namespaces`: still give Nodes Muster's condition and taint.
markNodes: false

# The most that a custom resource's priority counts for against other namespaces.
customResourceMaxPriority: 0

# Also serve OpenSandbox's Pool and BatchSandbox, in place of its controller.
opensandbox: false

coordinator:
  # Built from deploy/containers. The tag defaults to the chart's appVersion.
  image: { repository: muster, tag: '' }
  # More flags of `muster serve`.
  args: []
  # Of a new volume. One that exists keeps its own.
  storage: { size: 10Gi, className: '' }
  service: { type: ClusterIP, port: 7420 }
  # More DNS names for its certificate, at the first install.
  names: []
  resources: { requests: { cpu: 500m, memory: 512Mi } }
  nodeSelector: {}
  tolerations: []
  priorityClassName: ''

agent:
  # Turn it off where agents run under systemd.
  enabled: true
  image: { repository: muster-agent, tag: '' }
  # More flags of `muster-agent run`.
  args: []
  env: {}
  # Such as nvidia, for the GPU Operator.
  runtimeClassName: ''
  podAnnotations: {}
  # The vendor's tools and libraries, which are mounted read-only at the same path.
  hostPaths: []
  dataDir: /var/lib/muster-agent
  resources: { requests: { cpu: 20m, memory: 96Mi } }
  nodeSelector: {}
  # Every taint: those of GPU nodes, and Muster's own, which only a running agent can have lifted.
  tolerations: [{ operator: Exists }]
  priorityClassName: system-node-critical

# A Secret of your own with tls.crt, tls.key, ca.crt and join.token. Without one, the chart makes it.
existingSecret: ''

metrics:
  # A Secret whose key `token` is a viewer's token. Naming one adds a ServiceMonitor for the Prometheus Operator.
  tokenSecret: ''
  interval: 30s
  labels: {}
