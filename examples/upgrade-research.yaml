# A Sandbox can have both a team and a language, so this is refused while either other op is active.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata:
  name: upgrade-research
spec:
  selector:
    matchLabels: {team: research}
  updateStrategy:
    maxUnavailable: 1
  patch:
    spec:
      containers:
        - name: main
          env: [{name: LOG_LEVEL, value: debug}]
