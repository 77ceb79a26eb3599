# Serves the certificate in Secret sandkeeper-webhook-tls, which holds tls.crt, tls.key and ca.crt.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../manifests]
patches:
  - target: {kind: Deployment}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --webhook-cert-path=/certificate
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value: [{name: certificate, mountPath: /certificate, readOnly: true}]
      - op: add
        path: /spec/template/spec/volumes
        value: [{name: certificate, secret: {secretName: sandkeeper-webhook-tls}}]
