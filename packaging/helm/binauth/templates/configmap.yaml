apiVersion: v1
kind: ConfigMap
metadata:
  name: binauth
  namespace: {{ .Release.Namespace }}
data:
  signers.pem: {{ required "give --set-file signers=CERTIFICATE" .Values.signers | toJson }}
  config.toml: {{ include "binauth.settings" . | toJson }}
{{- with .Values.bundle }}
binaryData:
  bundle: {{ b64enc . }}
{{- end }}
