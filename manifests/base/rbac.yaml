# Names that OpenKruise's controller also has are kept, so applying these over it replaces its objects.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandbox-controller-manager
  namespace: sandbox-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandbox-controller-role
rules:
  - apiGroups: [agents.kruise.io]
    resources: [sandboxes, sandboxtemplates]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxsets]
    verbs: [get, list, watch]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxclaims]
    verbs: [get, list, watch, delete]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxupdateops]
    verbs: [get, list, watch, patch]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxes/status, sandboxsets/status, sandboxclaims/status, sandboxupdateops/status]
    verbs: [patch]
  # Some clusters ask for this before an owner reference may block its owner's deletion.
  - apiGroups: [agents.kruise.io]
    resources: [sandboxes/finalizers, sandboxsets/finalizers]
    verbs: [update]
  # CheckpointRestore upgrades.
  - apiGroups: [agents.kruise.io]
    resources: [checkpoints]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  # Hooks in Sandboxes that have no agent runtime. Not needed with --hook-transport=runtime.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, create]
  # Dynamic mounts.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  # Only ever as a dry run, which has the API server check a Pod template.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [sandbox-controller-mutating-webhook-configuration]
    verbs: [get, watch, update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [sandbox-controller-validating-webhook-configuration]
    verbs: [get, watch, update]
  # Checking who scrapes the metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandbox-controller-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandbox-controller-role}
subjects:
  - {kind: ServiceAccount, name: sandbox-controller-manager, namespace: sandbox-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandbox-controller-role
  namespace: sandbox-system
rules:
  # RBAC cannot narrow create to a name. get also reads the credentials of dynamic mounts.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sandbox-controller-webhook-certs]
    verbs: [watch, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sandbox-injection-config]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [f57b9a68.kruise.io]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandbox-controller-rolebinding
  namespace: sandbox-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandbox-controller-role}
subjects:
  - {kind: ServiceAccount, name: sandbox-controller-manager, namespace: sandbox-system}
---
# Bind this to the service account of your Prometheus.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandkeeper-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
