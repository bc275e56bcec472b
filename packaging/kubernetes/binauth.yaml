# binauth on every node. It needs the ConfigMap `binauth`; see docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: binauth
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# GKE admits pods of this priority only to a namespace that has a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: binauth
  namespace: binauth
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: binauth
  namespace: binauth
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: binauth
  # Never two pods on a node: one store has one daemon. The kernel enforces in between.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: binauth
    spec:
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: binauth
          # Push the image to your registry, and name it here.
          image: localhost/binauth:0.1.0
          args: [node, /etc/binauth-node]
          # So that `kubectl exec ... -- binauth` acts on the node.
          env:
            - {name: BINAUTH_NODE, value: "1"}
          securityContext:
            privileged: true
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - name: metrics
              containerPort: 9746
          # The first start hashes the node's packages.
          startupProbe:
            tcpSocket: {host: 127.0.0.1, port: metrics}
            periodSeconds: 5
            failureThreshold: 180
          # Ready means that the hooks have just seen the canary.
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
          # Not /healthz: a restart mends no kernel setting, and a large bundle delays the answer.
          livenessProbe:
            tcpSocket: {host: 127.0.0.1, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/binauth-node, readOnly: true}
      volumes:
        - name: config
          configMap: {name: binauth}
