apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: binauth
  namespace: {{ .Release.Namespace }}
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
      annotations:
        # A pod reads its settings as it starts.
        checksum/settings: {{ include "binauth.settings" . | sha256sum }}
    spec:
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toJson }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: binauth
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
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
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/binauth-node, readOnly: true}
      volumes:
        - name: config
          configMap: {name: binauth}
