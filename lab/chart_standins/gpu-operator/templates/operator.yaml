{{- $labels := print (include "operator.labels" .) ", app.kubernetes.io/component: gpu-operator" }}
{{- with .Values.operator }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-operator
  namespace: {{ $.Release.Namespace }}
  labels: { {{ $labels }} }
spec:
  selector:
    matchLabels: {app: gpu-operator, app.kubernetes.io/component: gpu-operator}
  template:
    metadata:
      labels: { {{ $labels }}, app: gpu-operator }
      annotations: {{ toJson .annotations }}
    spec:
      serviceAccountName: gpu-operator
      priorityClassName: {{ quote .priorityClassName }}
      imagePullSecrets: [{{ range .imagePullSecrets }}{name: {{ . }}}, {{ end }}]
      nodeSelector: {{ toJson .nodeSelector }}
      tolerations: {{ toJson .tolerations }}
      containers:
        - name: gpu-operator
          image: {{ .repository }}/{{ .image }}:{{ .version | default $.Chart.AppVersion }}
          imagePullPolicy: {{ .imagePullPolicy }}
          command: [gpu-operator]
          env: [{name: OPERATOR_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
{{- end }}
