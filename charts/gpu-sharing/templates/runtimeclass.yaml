{{- if .Values.runtimeClass.create }}
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: nvidia
  labels: {{- include "gpu-sharing.labels" . | nindent 4 }}
handler: {{ quote .Values.runtimeClass.handler }}
{{- end }}
