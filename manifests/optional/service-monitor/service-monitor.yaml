apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: sandkeeper
  namespace: sandbox-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sandkeeper
  endpoints:
    - port: metrics
      scheme: https
      # Label `namespace` is that of the Sandbox, pool or op, not that of the Pod that is scraped.
      honorLabels: true
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      # The certificate is self-signed unless --metrics-cert-path is set.
      tlsConfig: {insecureSkipVerify: true}
