{{- define "gpu-sharing.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* NVIDIA's config for one profile. Its plugin refuses a sharing block that shares nothing. */}}
{{- define "gpu-sharing.pluginConfig" -}}
version: v1
{{- if gt (int .replicas) 1 }}
sharing:
  {{ eq .strategy "mps" | ternary "mps" "timeSlicing" }}:
    renameByDefault: {{ .rename | default false }}
    resources:
      - name: nvidia.com/gpu
        replicas: {{ int .replicas }}
{{- end }}
{{- end }}
