{{- define "gpushare.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "gpushare.releaseLabels" -}}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "gpushare.agentSelector" -}}
{{ include "gpushare.selector" . }}
app.kubernetes.io/component: agent
{{- end }}

{{- define "gpushare.agentLabels" -}}
{{ include "gpushare.agentSelector" . }}
{{ include "gpushare.releaseLabels" . }}
{{- end }}

{{- define "gpushare.schedulerSelector" -}}
{{ include "gpushare.selector" . }}
app.kubernetes.io/component: scheduler
{{- end }}

{{- define "gpushare.schedulerLabels" -}}
{{ include "gpushare.schedulerSelector" . }}
{{ include "gpushare.releaseLabels" . }}
{{- end }}

{{- define "gpushare.schedulerMetadata" -}}
name: {{ .Release.Name }}-scheduler
namespace: {{ .Release.Namespace }}
labels: {{- include "gpushare.schedulerLabels" . | nindent 2 }}
{{- end }}

{{- define "gpushare.image" -}}
{{ required "image is required: build one with `gpushare image` and pass the name that it prints" .Values.image | quote }}
{{- end }}

{{/* The names that the profiles sell, as a JSON list. */}}
{{- define "gpushare.resources" -}}
{{- $names := list }}
{{- range $profile := .Values.profiles }}
  {{- if eq $profile.strategy "gpushare" }}
    {{- range prepend ($profile.gpus | default list) $profile }}
      {{- $names = append $names (.resource | default $profile.resource | default "fractional.gpu/gpu-mem") }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $names | uniq | sortAlpha | toJson }}
{{- end }}

{{/* Not empty if a profile enforces its limits in this way. Takes the root and the way. */}}
{{- define "gpushare.enforces" -}}
{{- range (first .).Values.profiles }}{{ if eq (.enforce | default "") (last $) }}yes{{ end }}{{ end }}
{{- end }}

{{/*
`helm upgrade --reuse-values` brings no new defaults. Such a release goes on without these parts, as its image does.
*/}}
{{- define "gpushare.hasScheduler" -}}
{{- if and (.Values.scheduler).enabled (include "gpushare.resources" . | fromJsonArray) }}yes{{ end }}
{{- end }}

{{- define "gpushare.hasAdmission" -}}
{{- if and (include "gpushare.hasScheduler" .) (.Values.admission).enabled }}yes{{ end }}
{{- end }}
