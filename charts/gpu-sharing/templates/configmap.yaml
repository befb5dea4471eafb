{{- $byName := dict }}
{{- range .Values.profiles }}
  {{- if hasKey $byName .name }}
    {{- fail (printf "profile %s: this name is used twice" .name) }}
  {{- else if and (has .strategy (list "time-slicing" "mps")) (not .replicas) }}
    {{- fail (printf "profile %s: strategy %s needs replicas" .name .strategy) }}
  {{- else if and (has .strategy (list "exclusive" "gpushare")) (gt (int .replicas) 1) }}
    {{- fail (printf "profile %s: replicas has no meaning with strategy %s" .name .strategy) }}
  {{- else if and (eq .strategy "mps") (gt (int .replicas) 48) }}
    {{- fail (printf "profile %s: MPS serves at most 48 clients" .name) }}
  {{- end }}
  {{- $_ := set $byName .name . }}
{{- end }}
{{- if and .Values.defaultProfile (not (hasKey $byName .Values.defaultProfile)) }}
  {{- fail (printf "defaultProfile %s is none of the profiles (%s)" .Values.defaultProfile (keys $byName | sortAlpha | join ", ")) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-plugin-config
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gpu-sharing.labels" . | nindent 4 }}
  annotations:
    fractional.gpu/profiles: {{ toJson .Values.profiles | quote }}
    fractional.gpu/default-profile: {{ quote .Values.defaultProfile }}
data:
  # Its name never changes, because a new default key restarts NVIDIA's pods on every node.
  _default: |
    {{- include "gpu-sharing.pluginConfig" (get $byName .Values.defaultProfile | default dict) | nindent 4 }}
  {{- range .Values.profiles }}
  {{ quote .name }}: |
    {{- include "gpu-sharing.pluginConfig" . | nindent 4 }}
  {{- end }}
