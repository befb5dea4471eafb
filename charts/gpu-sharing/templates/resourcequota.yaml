# GKE admits pods of the critical priority classes only where a quota names those classes. It is no real limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gpu-sharing.labels" . | nindent 4 }}
  {{- with .Values.stamp }}
  annotations:
    fractional.gpu/stamp: {{ quote . }}
  {{- end }}
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical, system-cluster-critical]
