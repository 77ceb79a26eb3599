# sandkeeper fills in each caBundle, and leaves the rest as you edit it.
# `not-being-deleted` lets a finalizer be removed while sandkeeper is down.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: sandbox-controller-mutating-webhook-configuration
webhooks:
  - name: md-sbs.kb.io
    clientConfig:
      service: {name: sandbox-controller-manager-webhook-service, namespace: sandbox-system, path: /default-sandboxset}
    rules:
      - {apiGroups: [agents.kruise.io], apiVersions: [v1alpha1], resources: [sandboxsets], operations: [CREATE, UPDATE]}
    matchConditions:
      - {name: not-being-deleted, expression: "!has(object.metadata.deletionTimestamp)"}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: md-sbt.kb.io
    clientConfig:
      service: {name: sandbox-controller-manager-webhook-service, namespace: sandbox-system, path: /default-sandboxtemplate}
    rules:
      - {apiGroups: [agents.kruise.io], apiVersions: [v1alpha1], resources: [sandboxtemplates], operations: [CREATE]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: None
    admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: sandbox-controller-validating-webhook-configuration
webhooks:
  - name: v-sbs.kb.io
    clientConfig:
      service: {name: sandbox-controller-manager-webhook-service, namespace: sandbox-system, path: /validate-sandboxset}
    rules:
      - {apiGroups: [agents.kruise.io], apiVersions: [v1alpha1], resources: [sandboxsets], operations: [CREATE, UPDATE]}
    matchConditions:
      - {name: not-being-deleted, expression: "!has(object.metadata.deletionTimestamp)"}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: v-sbt.kb.io
    clientConfig:
      service: {name: sandbox-controller-manager-webhook-service, namespace: sandbox-system, path: /validate-sandboxtemplate}
    rules:
      - {apiGroups: [agents.kruise.io], apiVersions: [v1alpha1], resources: [sandboxtemplates], operations: [CREATE]}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: v-pod-delete.kb.io
    clientConfig:
      service: {name: sandbox-controller-manager-webhook-service, namespace: sandbox-system, path: /validate-pod-delete}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
    objectSelector:
      matchExpressions:
        - {key: agents.kruise.io/created-by, operator: In, values: [sandbox]}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
  # An Eviction does not carry its Pod's labels. Narrow this to your Sandboxes' namespaces if you can.
  - name: v-pod-eviction.kb.io
    clientConfig:
      service: {name: sandbox-controller-manager-webhook-service, namespace: sandbox-system, path: /validate-pod-delete}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: v-suo.kb.io
    clientConfig:
      service: {name: sandbox-controller-manager-webhook-service, namespace: sandbox-system, path: /validate-sandboxupdateops}
    rules:
      - {apiGroups: [agents.kruise.io], apiVersions: [v1alpha1], resources: [sandboxupdateops], operations: [CREATE, UPDATE]}
    matchConditions:
      - {name: not-being-deleted, expression: "!has(object.metadata.deletionTimestamp)"}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: v-sbc.kb.io
    clientConfig:
      service: {name: sandbox-controller-manager-webhook-service, namespace: sandbox-system, path: /validate-sandboxclaim}
    rules:
      - {apiGroups: [agents.kruise.io], apiVersions: [v1alpha1], resources: [sandboxclaims], operations: [CREATE, UPDATE]}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
  # Only Sandboxes that an op has locked.
  - name: v-sbx.kb.io
    clientConfig:
      service: {name: sandbox-controller-manager-webhook-service, namespace: sandbox-system, path: /validate-sandbox}
    rules:
      - {apiGroups: [agents.kruise.io], apiVersions: [v1alpha1], resources: [sandboxes], operations: [UPDATE]}
    objectSelector:
      matchExpressions:
        - {key: agents.kruise.io/upgrade-lock, operator: Exists}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
