# Keeps two Python Sandboxes running before anybody asks for one.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata:
  name: warm
spec:
  replicas: 2
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "python:3.12", command: [sleep, infinity]}
