apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sandkeeper
  namespace: sandbox-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      control-plane: sandbox-controller-manager
