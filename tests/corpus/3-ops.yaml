# Each selects by its own name, so none overlaps another.
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: ok-op, annotations: {agents.kruise.io/recovery-window: "0", agents.kruise.io/on-conflict: Queue}}
spec:
  selector: {matchLabels: {case: ok-op}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
  updateStrategy: {maxUnavailable: 25%}
  lifecycle: {preUpgrade: {exec: {command: [sync]}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: ok-directives}
spec:
  selector: {matchLabels: {case: ok-directives}}
  patch:
    metadata: {labels: {$patch: replace, a: b}, annotations: {gone: null}}
    spec:
      containers: [{name: Old_One, $patch: delete}, {name: main, volumeMounts: [{name: work, mountPath: /w}]}]
      volumes: [{name: work, $retainKeys: [name, emptyDir], emptyDir: {}}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: ok-typed-client}
spec:
  selector: {matchLabels: {case: ok-typed-client}}
  patch: {metadata: {labels: {a: b}, creationTimestamp: null}, spec: {containers: null}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: ok-checkpoint}
spec:
  selector: {matchLabels: {case: ok-checkpoint}}
  patch: {spec: {containers: [{name: main, env: [{name: A, value: b}]}]}}
  updateStrategy: {type: CheckpointRestore}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: warn-no-patch}
spec:
  selector: {matchLabels: {case: warn-no-patch}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: warn-misspelt-patch}
spec:
  selector: {matchLabels: {case: warn-misspelt-patch}}
  patch: {spec: {containers: [{name: main, imgae: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: warn-contradiction}
spec:
  selector: {matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: warn-zero}
spec:
  selector: {matchLabels: {case: warn-zero}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
  updateStrategy: {maxUnavailable: 0}
  lifecycle: {postUpgrade: {exec: {command: [echo done]}, timeoutSeconds: 0}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: warn-stray-settings, labels: {agents.kruise.io/on-conflict: Queue}, annotations: {recovery-window: 1m}}
spec:
  selector: {matchLabels: {case: warn-stray-settings}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-no-selector}
spec:
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-selector}
spec:
  selector: {matchExpressions: [{key: a, operator: Equals, values: [b]}, {key: a, operator: In}]}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-long-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}
spec:
  selector: {matchLabels: {case: bad-long-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-budget}
spec:
  selector: {matchLabels: {case: bad-budget}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
  updateStrategy: {maxUnavailable: ten}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-enums}
spec:
  selector: {matchLabels: {case: bad-enums}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
  updateStrategy: {type: Rolling}
  stateFilter: {states: [Paused, Paused, Pending]}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-hooks}
spec:
  selector: {matchLabels: {case: bad-hooks}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
  lifecycle: {preUpgrade: {}, postUpgrade: {exec: {}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-conflict, annotations: {agents.kruise.io/on-conflict: Wait}}
spec:
  selector: {matchLabels: {case: bad-conflict}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-window, annotations: {agents.kruise.io/recovery-window: -5m}}
spec:
  selector: {matchLabels: {case: bad-window}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-deadline, annotations: {agents.kruise.io/progress-deadline: 0s, agents.kruise.io/recovery-window: soon}}
spec:
  selector: {matchLabels: {case: bad-deadline}}
  patch: {spec: {containers: [{name: main, image: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-root-too-deep}
spec:
  selector: {matchLabels: {case: bad-root-too-deep}}
  patch: {spec: {template: {spec: {containers: [{name: main, image: "app:2"}]}}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-root-too-shallow}
spec:
  selector: {matchLabels: {case: bad-root-too-shallow}}
  patch: {containers: [{name: main, image: "app:2"}], labels: {a: b}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-json-patch}
spec:
  selector: {matchLabels: {case: bad-json-patch}}
  patch: [{op: replace, path: /spec/containers/0/image, value: "app:2"}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-merge-key}
spec:
  selector: {matchLabels: {case: bad-merge-key}}
  patch: {spec: {containers: [{image: "app:2"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-directive}
spec:
  selector: {matchLabels: {case: bad-directive}}
  patch: {spec: {securityContext: {$patch: merge}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-patch-type}
spec:
  selector: {matchLabels: {case: bad-patch-type}}
  patch: {spec: {containers: {name: main}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-patch-values}
spec:
  selector: {matchLabels: {case: bad-patch-values}}
  patch: {spec: {restartPolicy: Sometimes, containers: [{name: main, image: ""}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-patch-removes-spec}
spec:
  selector: {matchLabels: {case: bad-patch-removes-spec}}
  patch: {spec: {$patch: delete}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata: {name: bad-checkpoint-images}
spec:
  selector: {matchLabels: {case: bad-checkpoint-images}}
  patch: {spec: {containers: [{name: main, image: "app:2"}], initContainers: [{name: init, image: app}]}}
  updateStrategy: {type: CheckpointRestore}
