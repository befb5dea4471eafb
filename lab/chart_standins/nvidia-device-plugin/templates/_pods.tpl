{{- define "standin.configMap" }}
{{- if .Values.config.map }}{{ include "standin.prefix" . }}-configs{{ else }}{{ .Values.config.name }}{{ end }}
{{- end }}

{{/* Takes root, suffix and nodeSelector, and ends inside the pod's spec. All DaemonSets share one selector. */}}
{{- define "standin.daemonSet" }}
{{- $values := .root.Values }}
{{- $annotations := deepCopy $values.podAnnotations }}
{{- with $values.config.map }}
{{- $annotations = merge $annotations (dict "checksum/config" (toJson . | sha256sum)) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ print (include "standin.prefix" .root) .suffix | trunc 63 | trimSuffix "-" }}
  namespace: {{ .root.Release.Namespace }}
  labels: { {{ include "standin.labels" .root }} }
spec:
  selector:
    matchLabels: { {{ include "standin.selector" .root }} }
  updateStrategy: {{ toJson $values.updateStrategy }}
  template:
    metadata:
      labels: { {{ include "standin.selector" .root }} }
      annotations: {{ toJson $annotations }}
    spec:
      serviceAccountName: {{ include "standin.prefix" .root }}-service-account
      {{- with merge (dict) ($values.nodeSelector | default dict) (.nodeSelector | default dict) }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- range $key := list "priorityClassName" "runtimeClassName" "imagePullSecrets" "affinity" "tolerations" }}
      {{- with get $values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}

{{- define "standin.image" -}}
image: {{ .Values.image.repository }}:{{ .Values.image.tag | default (print "v" .Chart.AppVersion) }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes root and name. With `signals` it is the sidecar, and otherwise the init container. */}}
{{- define "standin.configManager" }}
{{- if include "standin.configMap" .root }}
        - name: {{ .name }}
          {{ include "standin.image" .root }}
          command: [config-manager]
          securityContext: {{ .security | default dict | toJson }}
          env:
            - {name: ONESHOT, value: "{{ empty .signals }}"}
            - {name: SEND_SIGNAL, value: "{{ not (empty .signals) }}"}
            - {name: PROCESS_TO_SIGNAL, value: {{ .signals | default "" | quote }}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_LABEL, value: nvidia.com/device-plugin.config}
            - {name: CONFIG_FILE_SRCDIR, value: /available-configs}
            - {name: CONFIG_FILE_DST, value: /config/config.yaml}
            # Unquoted as upstream's is, so a default such as 4 or true is refused by the API server.
            - name: DEFAULT_CONFIG
              value: {{ .root.Values.config.default }}
            - {name: FALLBACK_STRATEGIES, value: {{ join "," .root.Values.config.fallbackStrategies | quote }}}
          volumeMounts:
            {{- include "standin.configMounts" .root }}
{{- end }}
{{- end }}

{{- define "standin.configMounts" }}
{{- if include "standin.configMap" . }}
            - {name: available-configs, mountPath: /available-configs}
            - {name: config, mountPath: /config}
{{- end }}
{{- end }}

{{- define "standin.configVolumes" }}
{{- with include "standin.configMap" . }}
        - {name: available-configs, configMap: {name: {{ . }}}}
        - {name: config, emptyDir: {}}
{{- end }}
{{- end }}

{{/* Takes root, and variable names mapped to value names. */}}
{{- define "standin.variables" }}
{{- if include "standin.configMap" .root }}
            - {name: CONFIG_FILE, value: /config/config.yaml}
{{- end }}
{{- range $variable, $key := omit . "root" }}
{{- $value := index $.root.Values $key }}
{{- if has (kindOf $value) (list "string" "bool") }}
            - {name: {{ $variable }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- end }}
