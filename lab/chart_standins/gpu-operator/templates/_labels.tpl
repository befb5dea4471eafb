{{/* Gives the inside of a flow mapping. */}}
{{- define "operator.labels" -}}
app.kubernetes.io/name: gpu-operator, app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- print ", " }}helm.sh/chart: gpu-operator-{{ .Chart.Version }}
{{- print ", " }}app.kubernetes.io/version: {{ .Chart.AppVersion }}, app.kubernetes.io/managed-by: Helm
{{- end }}
