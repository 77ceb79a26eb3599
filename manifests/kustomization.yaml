# kubectl apply -k manifests
#
# This folder is also the Helm chart, whose templates read the same files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/sandboxclaims.yaml
  - crds/sandboxes.yaml
  - crds/sandboxsets.yaml
  - crds/sandboxtemplates.yaml
  - crds/sandboxupdateops.yaml
  - base/namespace.yaml
  - base/rbac.yaml
  - base/deployment.yaml
  - base/disruption-budget.yaml
  - base/services.yaml
  - base/webhooks.yaml
images:
  # Set newName to where you pushed the image.
  - name: sandkeeper
    newName: sandkeeper
    newTag: 0.1.0
