{{- if .Values.devicePlugin.enabled }}
{{- include "standin.daemonSet" (dict "root" . "suffix" "-mps-control-daemon"
      "nodeSelector" (dict "nvidia.com/mps.capable" "true")) }}
      {{ if .Values.mps.enableHostPID }}hostPID{{ else }}shareProcessNamespace{{ end }}: true
      initContainers:
        - name: mps-control-daemon-mounts
          {{ include "standin.image" . }}
          command: [mps-control-daemon, mount-shm]
          securityContext: {privileged: true}
          volumeMounts: [{name: mps-root, mountPath: /mps, mountPropagation: Bidirectional}]
        {{- include "standin.configManager" (dict "root" . "name" "mps-control-daemon-init") }}
      containers:
        {{- /* Upstream's mistake: no process goes by this path, so a new label never reaches the daemon. */}}
        {{- include "standin.configManager" (dict "root" . "name" "mps-control-daemon-sidecar"
              "signals" "/usr/bin/mps-control-daemon") }}
        - name: mps-control-daemon-ctr
          {{ include "standin.image" . }}
          command: [mps-control-daemon]
          securityContext: {privileged: true}
          resources: {{ toJson .Values.resources }}
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            {{- include "standin.variables" (dict "root" . "MIG_STRATEGY" "migStrategy") }}
          volumeMounts:
            - {name: mps-root, mountPath: /mps}
            - {name: mps-shm, mountPath: /dev/shm}
            {{- include "standin.configMounts" . }}
      volumes:
        - {name: mps-root, hostPath: {path: {{ .Values.mps.root }}, type: DirectoryOrCreate}}
        - {name: mps-shm, hostPath: {path: {{ .Values.mps.root }}/shm}}
        {{- include "standin.configVolumes" . }}
{{- end }}
