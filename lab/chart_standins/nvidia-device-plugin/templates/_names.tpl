{{- define "standin.app" }}{{ .Values.nameOverride | default .Chart.Name }}{{ end }}

{{- define "standin.prefix" }}
{{- $app := include "standin.app" . }}
{{- $derived := ternary .Release.Name (print .Release.Name "-" $app) (contains $app .Release.Name) }}
{{- .Values.fullnameOverride | default $derived | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* These two give the inside of a flow mapping. */}}
{{- define "standin.selector" -}}
app.kubernetes.io/name: {{ include "standin.app" . | quote }}, app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "standin.labels" -}}
{{ include "standin.selector" . }}, helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- print ", " }}app.kubernetes.io/version: {{ .Chart.AppVersion }}, app.kubernetes.io/managed-by: Helm
{{- end }}
