# A CA of its own and a certificate from it. To use an issuer that you already have, keep only the last object.
# sandkeeper registers the Secret's ca.crt itself, so the CA injector is not needed.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sandkeeper-self-signed
  namespace: sandbox-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sandkeeper-ca
  namespace: sandbox-system
spec:
  isCA: true
  commonName: sandkeeper-webhook-ca
  duration: 87600h
  secretName: sandkeeper-ca
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: sandkeeper-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sandkeeper-ca
  namespace: sandbox-system
spec:
  ca: {secretName: sandkeeper-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sandkeeper-webhook
  namespace: sandbox-system
spec:
  dnsNames: [sandbox-controller-manager-webhook-service.sandbox-system.svc]
  secretName: sandkeeper-webhook-tls
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: sandkeeper-ca}
