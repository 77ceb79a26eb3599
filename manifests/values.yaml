# With these defaults the chart gives the same objects as `kubectl apply -k`, except the Namespace.

image:
  repository: sandkeeper
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# All replicas serve admission, and one runs the controllers.
replicas: 2

# More flags and variables, such as [--ops-recovery-window=2m]. docs/reference.md lists them.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests: {cpu: 100m, memory: 64Mi}
  limits: {memory: 256Mi}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# For an API server that cannot reach Pod addresses.
hostNetwork: false

webhook:
  # A Secret with tls.crt, tls.key and ca.crt. Empty lets sandkeeper issue and renew its own.
  certificateSecret: ""

networkPolicy:
  enabled: false
  # Who may call the webhook. Empty admits everyone.
  apiServerCidrs: []
  # The labels of the namespaces that may scrape. Empty means metrics=enabled.
  metricsNamespaceLabels: {}

# These two need the Prometheus operator. Their labels are for its selectors.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
  # Where your engineers read docs/troubleshooting.md.
  runbook: docs/troubleshooting.md

dashboard:
  enabled: false
