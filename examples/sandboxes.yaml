# Three Python and three Node.js Sandboxes. One of each belongs to the research team.
# `sleep` ignores SIGTERM, so without the short grace period a real node would take 30 s to replace each Pod.
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata:
  name: python-1
  labels: {language: python, team: research}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "python:3.12", command: [sleep, infinity]}
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata:
  name: python-2
  labels: {language: python, team: product}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "python:3.12", command: [sleep, infinity]}
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata:
  name: python-3
  labels: {language: python, team: product}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "python:3.12", command: [sleep, infinity]}
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata:
  name: node-1
  labels: {language: node, team: research}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "node:22", command: [sleep, infinity]}
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata:
  name: node-2
  labels: {language: node, team: product}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "node:22", command: [sleep, infinity]}
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata:
  name: node-3
  labels: {language: node, team: product}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "node:22", command: [sleep, infinity]}
