apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandkeeper
  namespace: sandbox-system
spec:
  podSelector:
    matchLabels:
      control-plane: sandbox-controller-manager
  # Egress stays open: the API server's address differs by cluster, and Sandboxes may be in any namespace.
  policyTypes: [Ingress]
  ingress:
    # Add `from` with the API servers' addresses, to keep Sandboxes away from the webhook.
    - ports: [{port: webhook}]
    - ports: [{port: metrics}]
      from:
        - namespaceSelector:
            matchLabels: {metrics: enabled}
