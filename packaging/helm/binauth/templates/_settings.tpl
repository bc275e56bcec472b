{{- define "binauth.settings" -}}
{{- $own := dict "profile" (dict "container" (dict "images" .Values.images "namespaces" .Values.namespaces)) -}}
{{- with .Values.signedImages }}{{ $_ := set $own "signed_images" . }}{{ end -}}
{{- with .Values.bundleSource }}{{ $_ := set $own "bundle" (dict "source" .) }}{{ end -}}
{{- /* Helm reads every number as a float, and no setting is one. */ -}}
{{- regexReplaceAll `(?m)( = [0-9]+)\.0$` (mergeOverwrite $own .Values.settings | toToml) "${1}" -}}
{{- end -}}
