apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandbox-controller-manager
  namespace: sandbox-system
  labels:
    app.kubernetes.io/name: sandkeeper
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  # A selector cannot change, so this is the one that OpenKruise's controller has.
  selector:
    matchLabels:
      app.kubernetes.io/name: sandbox-operator
      control-plane: sandbox-controller-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sandbox-operator
        control-plane: sandbox-controller-manager
    spec:
      serviceAccountName: sandbox-controller-manager
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              control-plane: sandbox-controller-manager
      containers:
        - name: manager
          image: sandkeeper
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --leader-elect
            - --leader-elect-namespace=$(POD_NAMESPACE)
            - --metrics-bind-address=:8443
            - --shutdown-delay=5s
            - --log-format=json
            # Otherwise whoever can annotate a Sandbox chooses where its token and volume secrets are sent.
            - --allow-runtime-url-annotations=false
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8443}
            - {name: probes, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 5
          # Patient, because a watch also falls silent while the API server is away, and a restart does not help then.
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 9
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
