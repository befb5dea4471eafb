{{- with .Values.devicePlugin.config }}
{{- if .create }}
{{- if not (and .name .data) }}
{{- fail "devicePlugin.config.create needs devicePlugin.config.name and devicePlugin.config.data." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}
  namespace: {{ $.Release.Namespace }}
  labels: { {{ include "operator.labels" $ }} }
data: {{ toJson .data }}
{{- end }}
{{- end }}
