{{- define "binauth.settings" -}}
{{- $own := dict "profile" (dict "container" (dict "images" .Values.images "namespaces" .Values.namespaces)) -}}
{{- with .Values.signedImages }}{{ $_ := set $own "signed_images" . }}{{ end -}}
{{- with .Values.bundleSource }}{{ $_ := set $own "bundle" (dict "source" .) }}{{ end -}}
{{- mergeOverwrite $own .Values.settings | toToml -}}
{{- end -}}
