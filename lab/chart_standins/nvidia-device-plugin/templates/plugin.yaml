{{- if .Values.devicePlugin.enabled }}
{{- $configured := not (empty (include "standin.configMap" .)) }}
{{- $mayUseMig := ne (.Values.migStrategy | default (ternary "any" "none" $configured)) "none" }}
{{- $security := dict "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) }}
{{- if or $mayUseMig (and $configured (not .Values.deviceListStrategy)) }}
{{- $security = dict "capabilities" (dict "add" (list "SYS_ADMIN")) }}
{{- end }}
{{- if and .Values.deviceListStrategy (not (kindIs "string" .Values.deviceListStrategy)) }}
{{- fail "deviceListStrategy: wrong type for value; expected string" }}
{{- end }}
{{- include "standin.daemonSet" (dict "root" . "suffix" "") }}
      shareProcessNamespace: {{ $configured }}
      initContainers:
        {{- include "standin.configManager" (dict "root" . "name" "nvidia-device-plugin-init") }}
      containers:
        {{- $sidecar := dict "name" "nvidia-device-plugin-sidecar" "signals" "nvidia-device-plugin" }}
        {{- include "standin.configManager" (merge $sidecar (dict "root" . "security" $security)) }}
        - name: nvidia-device-plugin-ctr
          {{ include "standin.image" . }}
          command: [nvidia-device-plugin]
          securityContext: {{ toJson $security }}
          resources: {{ toJson .Values.resources }}
          env:
            - {name: MPS_ROOT, value: {{ quote .Values.mps.root }}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            {{- include "standin.variables" (dict "root" .
                  "MIG_STRATEGY" "migStrategy" "FAIL_ON_INIT_ERROR" "failOnInitError"
                  "DEVICE_LIST_STRATEGY" "deviceListStrategy" "DEVICE_ID_STRATEGY" "deviceIDStrategy"
                  "NVIDIA_DRIVER_ROOT" "nvidiaDriverRoot") }}
          volumeMounts:
            - {name: kubelet-device-plugins-dir, mountPath: /var/lib/kubelet/device-plugins}
            - {name: mps-root, mountPath: /mps}
            - {name: mps-shm, mountPath: /dev/shm}
            - {name: cdi-root, mountPath: /var/run/cdi}
            {{- if .Values.nvidiaDriverRoot }}
            - {name: driver-root, mountPath: /driver-root, readOnly: true}
            {{- end }}
            {{- include "standin.configMounts" . }}
      volumes:
        - {name: kubelet-device-plugins-dir, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
        - {name: mps-root, hostPath: {path: {{ .Values.mps.root }}, type: DirectoryOrCreate}}
        - {name: mps-shm, hostPath: {path: {{ .Values.mps.root }}/shm}}
        - {name: cdi-root, hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}}
        {{- with .Values.nvidiaDriverRoot }}
        - {name: driver-root, hostPath: {path: {{ . }}, type: Directory}}
        {{- end }}
        {{- include "standin.configVolumes" . }}
{{- end }}
