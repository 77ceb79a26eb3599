apiVersion: v2
name: sandkeeper
description: Runs fleets of AI-agent sandboxes on Kubernetes
version: 0.1.0
appVersion: 0.1.0
