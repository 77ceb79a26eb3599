apiVersion: v1
kind: Namespace
metadata:
  name: sandbox-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
