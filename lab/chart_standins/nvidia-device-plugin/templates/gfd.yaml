{{- if .Values.gfd.enabled }}
{{- include "standin.daemonSet" (dict "root" . "suffix" "-gpu-feature-discovery") }}
      shareProcessNamespace: {{ not (empty (include "standin.configMap" .)) }}
      initContainers:
        {{- include "standin.configManager" (dict "root" . "name" "gpu-feature-discovery-init") }}
      containers:
        {{- include "standin.configManager" (dict "root" . "name" "gpu-feature-discovery-sidecar"
              "signals" "gpu-feature-discovery" "security" (dict "privileged" true)) }}
        - name: gpu-feature-discovery-ctr
          {{ include "standin.image" . }}
          command: [gpu-feature-discovery]
          securityContext: {privileged: true}
          resources: {{ toJson .Values.resources }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- include "standin.variables" (dict "root" .
                  "MIG_STRATEGY" "migStrategy" "FAIL_ON_INIT_ERROR" "failOnInitError") }}
          volumeMounts:
            - {name: host-sys, mountPath: /sys}
            - {name: output-dir, mountPath: /etc/kubernetes/node-feature-discovery/features.d}
            {{- include "standin.configMounts" . }}
      volumes:
        - {name: host-sys, hostPath: {path: /sys, type: Directory}}
        - name: output-dir
          hostPath: {path: /etc/kubernetes/node-feature-discovery/features.d, type: DirectoryOrCreate}
        {{- include "standin.configVolumes" . }}
{{- end }}
