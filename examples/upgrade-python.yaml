# Moves the Python Sandboxes to a new image, one at a time.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata:
  name: upgrade-python
spec:
  selector:
    matchLabels: {language: python}
  updateStrategy:
    maxUnavailable: 1
  patch:
    spec:
      containers:
        - name: main
          image: python:3.13
