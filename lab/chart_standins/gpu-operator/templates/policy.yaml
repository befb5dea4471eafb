{{- $values := .Values }}
{{- $spec := dict "hostPaths" $values.hostPaths "cdi" (pick $values.cdi "enabled") "mig" (dict) }}
{{- $_ := set $spec "operator" (pick $values.operator "runtimeClass") }}
{{- with $values.mig.strategy }}{{ $_ := set $spec.mig "strategy" . }}{{ end }}

{{- range $name := list "validator" "driver" "toolkit" "devicePlugin" "gfd" "migManager" "dcgm" "dcgmExporter" "nodeStatusExporter" }}
{{- $given := get $values $name }}
{{- $component := pick $given "enabled" }}
{{- range $key := list "repository" "image" "imagePullPolicy" "imagePullSecrets" "env" "installDir" }}
{{- with get $given $key }}{{ $_ := set $component $key . }}{{ end }}
{{- end }}
{{- with $given.version }}{{ $_ := set $component "version" (toString .) }}{{ end }}
{{- $_ := set $spec $name $component }}
{{- end }}
{{- $_ := set $spec.validator "version" ($spec.validator.version | default .Chart.AppVersion) }}
{{- $_ := set $spec.migManager "config" (pick $values.migManager.config "default") }}
{{- /* As upstream, devicePlugin.mps is not passed on. */}}
{{- with $values.devicePlugin.config }}
{{- if .name }}{{ $_ := set $spec.devicePlugin "config" (dict "name" .name "default" (toString .default)) }}{{ end }}
{{- end }}

{{- $labels := dict "helm.sh/chart" (print "gpu-operator-" .Chart.Version) "app.kubernetes.io/managed-by" "gpu-operator" }}
{{- $common := dict "labels" (merge (dict) $values.daemonsets.labels $labels) }}
{{- range $key := list "annotations" "tolerations" "priorityClassName" "updateStrategy" }}
{{- with get $values.daemonsets $key }}{{ $_ := set $common $key . }}{{ end }}
{{- end }}
{{- with $values.daemonsets.rollingUpdate }}
{{- $_ := set $common "rollingUpdate" (dict "maxUnavailable" (toString .maxUnavailable)) }}
{{- end }}
{{- $_ := set $spec "daemonsets" $common }}
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  labels: { {{ include "operator.labels" . }}, app.kubernetes.io/component: gpu-operator }
spec: {{ toYaml $spec | nindent 2 }}
