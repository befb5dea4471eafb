{{- if and (eq .Release.Namespace "default") (not .Values.allowDefaultNamespace) }}
{{- fail "The namespace default needs allowDefaultNamespace=true." }}
{{- end }}
{{- if .Values.namespace }}
{{- fail "The value namespace is refused; use --namespace." }}
{{- end }}
{{- if dig "enabled" .Values.gfd.enabled (.Values.nfd | default dict) }}
{{- fail "Upstream would install its own NFD here, which this stand-in lacks: set nfd.enabled=false." }}
{{- end }}
{{- with .Values.config.map }}
{{- if $.Values.config.name }}
{{- fail "config.name and config.map exclude each other." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "standin.configMap" $ }}
  namespace: {{ $.Release.Namespace }}
  labels: { {{ include "standin.labels" $ }} }
data: {{ toJson . }}
{{- end }}
