apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: sandkeeper-dashboard
    namespace: sandbox-system
    files: [sandkeeper.json]
    options:
      disableNameSuffixHash: true
      # The label that Grafana's sidecar looks for.
      labels: {grafana_dashboard: "1"}
