# A name starts with the verdict: ok, warn, bad, or cluster for a fault that only the API server finds.
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: ok-plain}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: ok-runtime, annotations: {agents.kruise.io/recycle-policy: ReplacePod}}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  runtimes: [{name: agent-runtime}, {name: any-name}]
  updateStrategy: {maxUnavailable: 150%}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: ok-reference-to-nothing}
spec:
  replicas: 0
  templateRef: {name: missing}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: ok-mounted-claim}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1", volumeMounts: [{name: data, mountPath: /data}]}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: warn-unmounted-claim}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: warn-zero-budgets}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  scaleStrategy: {maxUnavailable: 0}
  updateStrategy: {maxUnavailable: 0%}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: warn-unknown-field}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  updateStrategie: {}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: warn-contents}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  persistentContents: [ip, disk]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: warn-misspelt-setting, annotations: {agents.kruise.io/recycle-polcy: ReplacePod}}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-no-spec}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-no-replicas}
spec:
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-replicas-text}
spec:
  replicas: three
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-several}
spec:
  replicas: -1
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  templateRef: {name: other}
  scaleStrategy: {maxUnavailable: "5"}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-no-template}
spec:
  replicas: 0
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-empty-reference}
spec:
  replicas: 0
  templateRef: {name: ""}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-long-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-Name}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-label-type, labels: {version: 1.10, enabled: yes}}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-recycle-policy, annotations: {agents.kruise.io/recycle-policy: Fresh}}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-pause-strategy}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  pauseStrategy: {type: Freeze}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-claims-not-a-list}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  volumeClaimTemplates: {metadata: {name: data}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-claims}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1", volumeMounts: [{name: data, mountPath: /data}]}]}}
  volumeClaimTemplates:
    - {metadata: {name: data}}
    - {metadata: {name: data}, spec: {resources: {requests: {storage: 0}}}}
    - {spec: {resources: {requests: {storage: 1Gi}}}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-claim-size}
spec:
  replicas: 0
  template: {spec: {containers: [{name: main, image: "app:1", volumeMounts: [{name: data, mountPath: /data}]}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 10GB}}}}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-reserved-prefix}
spec:
  replicas: 0
  template:
    metadata: {labels: {e2b.agents.kruise.io/a: b}, annotations: {e2b.agents.kruise.io/c: d}}
    spec: {containers: [{name: main, image: "app:1"}]}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-template-labels}
spec:
  replicas: 0
  template:
    metadata: {labels: {team: a b}, annotations: {a b: c}}
    spec: {containers: [{name: main, image: "app:1"}]}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-template-text}
spec:
  replicas: 0
  template: python
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-no-containers}
spec:
  replicas: 0
  template: {spec: {containers: []}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-containers}
spec:
  replicas: 0
  template:
    spec:
      containers: [{name: main}, {name: Side_Car, image: " app"}]
      initContainers: [{name: main, image: app}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: ok-rich}
spec:
  replicas: 0
  template:
    spec:
      dnsPolicy: None
      dnsConfig: {nameservers: [192.0.2.1]}
      restartPolicy: Never
      tolerations: [{operator: Exists}]
      volumes: [{name: bare}, {name: files, configMap: {name: files, defaultMode: 0644}}]
      containers:
        - name: main
          image: app:1
          ports: [{containerPort: 80, name: http}, {containerPort: 80, protocol: UDP, hostPort: 0}]
          env: [{name: a.b-c d}, {name: A, value: "", valueFrom: {secretKeyRef: {name: s, key: k}}}]
          resources: {requests: {cpu: 0.5, memory: 1024Mi}, limits: {cpu: 500m, memory: 1Gi, example.com/gpu: 1}}
          volumeMounts: [{name: bare, mountPath: /a, subPath: a..b}]
          startupProbe: {httpGet: {port: http}, successThreshold: 0}
          lifecycle: {preStop: {sleep: {seconds: 1}}}
          securityContext: {privileged: true, runAsUser: 0}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: warn-miscased}
spec:
  replicas: 0
  template:
    spec:
      containers:
        - name: main
          image: app:1
          ImagePullPolicy: Never
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: warn-token}
spec:
  replicas: 0
  template:
    spec:
      automountServiceAccountToken: true
      containers:
        - name: main
          image: app:1
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-types}
spec:
  replicas: 0
  template:
    spec:
      hostNetwork: "true"
      containers:
        - name: main
          image: app:1
          command: sleep 1
          env: [{name: PORT, value: 8080}]
          resources: {limits: {memory: 1GB}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-policies}
spec:
  replicas: 0
  template:
    spec:
      restartPolicy: Sometimes
      dnsPolicy: Mine
      containers:
        - name: main
          image: app:1
          imagePullPolicy: always
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-ports}
spec:
  replicas: 0
  template:
    spec:
      containers:
        - name: main
          image: app:1
          ports: [{containerPort: 70000}, {name: web_ui}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-mounts}
spec:
  replicas: 0
  template:
    spec:
      volumes: [{name: work, emptyDir: {}}]
      containers:
        - name: main
          image: app:1
          volumeMounts: [{name: wrok, mountPath: /a}, {name: work, mountPath: /a, subPath: ../up}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-volumes}
spec:
  replicas: 0
  template:
    spec:
      volumes: [{name: a, emptyDir: {}, hostPath: {}}, {name: a}]
      containers:
        - name: main
          image: app:1
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-resources}
spec:
  replicas: 0
  template:
    spec:
      containers:
        - name: main
          image: app:1
          resources: {requests: {cpu: 2, memory: -1}, limits: {cpu: 1, gpu: 1}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-env}
spec:
  replicas: 0
  template:
    spec:
      containers:
        - name: main
          image: app:1
          env:
            - {name: A=B}
            - {name: C, value: c, valueFrom: {secretKeyRef: {name: s}}}
          envFrom: [{prefix: A}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-probes}
spec:
  replicas: 0
  template:
    spec:
      containers:
        - name: main
          image: app:1
          livenessProbe: {periodSeconds: -1, successThreshold: 2}
          readinessProbe: {exec: {}, tcpSocket: {port: "80"}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-settings}
spec:
  replicas: 0
  template:
    spec:
      hostname: a.b
      dnsPolicy: None
      nodeSelector: {zone: a b}
      tolerations: [{value: a}, {key: a, operator: Exists, value: b}]
      containers:
        - name: main
          image: app:1
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-security}
spec:
  replicas: 0
  template:
    spec:
      securityContext: {fsGroup: -1}
      containers:
        - name: main
          image: app:1
          securityContext: {privileged: true, allowPrivilegeEscalation: false}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: bad-ephemeral}
spec:
  replicas: 0
  template:
    spec:
      ephemeralContainers: [{name: debug, image: app}]
      containers:
        - name: main
          image: app:1
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: cluster-seccomp}
spec:
  replicas: 0
  template:
    spec:
      securityContext: {seccompProfile: {type: Localhost}}
      containers:
        - name: main
          image: app:1
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: cluster-field-ref}
spec:
  replicas: 0
  template:
    spec:
      containers:
        - name: main
          image: app:1
          env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.nothing}}}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: ok-template}
spec:
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: ok-template-with-claim}
spec:
  template: {spec: {containers: [{name: main, image: "app:1", volumeMounts: [{name: data, mountPath: /data}]}]}}
  volumeClaimTemplates: [{metadata: {name: data}}]
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: bad-template-absent}
spec:
  runtimes: []
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: bad-template-mount}
spec:
  template: {spec: {containers: [{name: main, image: "app:1", volumeMounts: [{name: data, mountPath: /data}]}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: cluster-template-sysctl}
spec:
  template: {spec: {securityContext: {sysctls: [{name: A B, value: c}]}, containers: [{name: main, image: app}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata: {name: ok-sandbox}
spec:
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  shutdownTime: 2001-01-01T00:00:00Z
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata: {name: warn-sandbox-without-image}
spec:
  template: {spec: {containers: [{name: main}]}}
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata: {name: warn-sandbox-with-both}
spec:
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  templateRef: {name: other}
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata: {name: bad-sandbox-time}
spec:
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  shutdownTime: 2030-01-31 12:00
---
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata: {name: bad-sandbox-paused}
spec:
  template: {spec: {containers: [{name: main, image: "app:1"}]}}
  paused: "no"
