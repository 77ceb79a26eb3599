# Takes one running Sandbox from the pool, which then refills.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata:
  name: job-1
spec:
  templateName: warm
  replicas: 1
