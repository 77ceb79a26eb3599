# The pools that these name are in the file before.
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: ok-claim}
spec:
  templateName: ok-plain
  replicas: 3
  labels: {team: red}
  annotations: {agents.kruise.io/cleanup-enabled: "true"}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: ok-missing-pool}
spec:
  templateName: missing
  envVars: {A: b}
  inplaceUpdate: {resources: {limits: {cpu: 4000}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: ok-times}
spec:
  templateName: ok-plain
  claimTimeout: 1s
  waitReadyTimeout: 1h
  ttlAfterCompleted: -1s
  shutdownTime: 2001-01-01T00:00:00+02:00
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: ok-mounts}
spec:
  templateName: ok-runtime
  envVars: {A: b}
  dynamicVolumesMount: [{pvName: shared, mountPath: /data}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: warn-ignored}
spec:
  templateName: ok-plain
  envVars: {A: b}
  runtimes: [{name: csi}]
  inplaceUpdate: {resources: {requests: {cpu: 1, memory: 1Gi}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: warn-request-above-limit}
spec:
  templateName: missing
  inplaceUpdate: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: warn-no-pool-name}
spec:
  templateName: ""
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: warn-retention}
spec:
  templateName: ok-plain
  annotations: {agents.kruise.io/reserve-paused-sandbox-duration: 7d}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-no-pool}
spec:
  replicas: 1
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-zero-replicas}
spec:
  templateName: ok-plain
  replicas: 0
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-short-timeout}
spec:
  templateName: ok-plain
  claimTimeout: 500ms
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-timeout}
spec:
  templateName: ok-plain
  waitReadyTimeout: soon
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-ttl}
spec:
  templateName: ok-plain
  ttlAfterCompleted: 1d
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-long-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}
spec:
  templateName: ok-plain
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-labels}
spec:
  templateName: ok-plain
  labels: {team: a b, agents.kruise.io/sandbox-id: mine}
  annotations: {agents.kruise.io/runtime-url: elsewhere}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-env-type}
spec:
  templateName: ok-plain
  envVars: {DEBUG: on}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-empty-update}
spec:
  templateName: ok-plain
  inplaceUpdate: {}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-zero-cpu}
spec:
  templateName: ok-plain
  inplaceUpdate: {resources: {requests: {cpu: "0"}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-fraction}
spec:
  templateName: ok-plain
  inplaceUpdate: {resources: {requests: {cpu: 0.5}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-quantity}
spec:
  templateName: ok-plain
  inplaceUpdate: {resources: {limits: {cpu: lots}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-mounts-without-runtime}
spec:
  templateName: ok-plain
  dynamicVolumesMount: [{pvName: shared, mountPath: /data}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-mounts-without-init}
spec:
  templateName: ok-runtime
  skipInitRuntime: true
  dynamicVolumesMount: [{pvName: shared, mountPath: /data}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-sub-path}
spec:
  templateName: ok-runtime
  dynamicVolumesMount: [{pvName: shared, mountPath: /data, subPath: a/../..}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata: {name: bad-same-mount-path}
spec:
  templateName: ok-runtime
  dynamicVolumesMount: [{pvName: a, mountPath: /data}, {pvName: b, mountPath: /data}, {pvName: c}]
