# No Sandbox can have two languages, so this runs beside upgrade-python.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata:
  name: upgrade-node
spec:
  selector:
    matchLabels: {language: node}
  updateStrategy:
    maxUnavailable: 1
  patch:
    spec:
      containers:
        - name: main
          image: node:24
