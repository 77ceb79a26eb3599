apiVersion: v1
kind: Service
metadata:
  name: sandbox-controller-manager-webhook-service
  namespace: sandbox-system
spec:
  selector:
    control-plane: sandbox-controller-manager
  ports:
    - {port: 443, targetPort: 9443}
---
apiVersion: v1
kind: Service
metadata:
  name: sandkeeper-metrics
  namespace: sandbox-system
  labels:
    app.kubernetes.io/name: sandkeeper
spec:
  # A replica that is not ready has the most to tell.
  publishNotReadyAddresses: true
  clusterIP: None
  selector:
    control-plane: sandbox-controller-manager
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
