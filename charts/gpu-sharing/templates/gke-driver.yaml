{{- if .Values.gkeDriverInstaller.enabled }}
{{- $folder := "/home/kubernetes/bin/nvidia" }}
{{- /* Each system has its installer preloaded. Mounts are from the path in the container to that on the host. */}}
{{- $systems := dict
  "cos" (dict
    "image" "cos-nvidia-installer:fixed"
    "command" (list "bash" "-c" "grep -q '^nvidia ' /proc/modules || exec /cos-gpu-installer install")
    "mounts" (dict "/dev" "/dev" "/root" "/" "/usr/local/nvidia" $folder
      "/etc/vulkan/icd.d" (print $folder "/vulkan/icd.d") "/build/cos-tools" "/var/lib/cos-tools")
    "env" (dict "ROOT_MOUNT_DIR" "/root"
      "NVIDIA_INSTALL_DIR_HOST" $folder "NVIDIA_INSTALL_DIR_CONTAINER" "/usr/local/nvidia"
      "VULKAN_ICD_DIR_HOST" (print $folder "/vulkan/icd.d") "VULKAN_ICD_DIR_CONTAINER" "/etc/vulkan/icd.d"
      "COS_TOOLS_DIR_HOST" "/var/lib/cos-tools" "COS_TOOLS_DIR_CONTAINER" "/build/cos-tools"))
  "ubuntu" (dict
    "image" "gke-nvidia-installer:fixed"
    "mounts" (dict "/dev" "/dev" "/root" "/" "/boot" "/boot")) }}
{{- range $system, $installer := $systems }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $.Release.Name }}-driver-{{ $system }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "gpu-sharing.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/instance: {{ $.Release.Name }}
      app.kubernetes.io/component: driver-{{ $system }}
  # A running node has its driver, so an upgrade has no reason to run the installer again.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: *labels
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: cloud.google.com/gke-os-distribution, operator: {{ eq $system "cos" | ternary "NotIn" "In" }}, values: [ubuntu]}
                  - {key: gke-no-default-nvidia-gpu-device-plugin, operator: In, values: ["true"]}
                  - {key: cloud.google.com/gke-accelerator, operator: Exists}
                  - {key: cloud.google.com/gke-gpu-driver-version, operator: DoesNotExist}
                  - {key: cloud.google.com/gke-confidential-nodes-instance-type, operator: DoesNotExist}
      hostNetwork: {{ eq $system "cos" }}
      hostPID: {{ eq $system "cos" }}
      tolerations: [{operator: Exists}]
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      initContainers:
        - name: nvidia-driver-installer
          image: {{ $installer.image }}
          # The name has no registry, so a pull would ask Docker Hub.
          imagePullPolicy: Never
          {{- with $installer.command }}
          command: {{ toJson . }}
          {{- end }}
          {{- with $installer.env }}
          env:
            {{- range $name, $value := . }}
            - {name: {{ $name }}, value: {{ $value }}}
            {{- end }}
          {{- end }}
          securityContext: {privileged: true}
          volumeMounts:
            {{- range $inside, $_ := $installer.mounts }}
            - {name: host{{ regexReplaceAll "[/.]" $inside "-" }}, mountPath: {{ $inside }}}
            {{- end }}
      containers:
        - name: wait
          image: {{ quote $.Values.image }}
          command: [sleep, infinity]
          securityContext: {runAsUser: 65534, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      terminationGracePeriodSeconds: 1
      volumes:
        {{- range $inside, $outside := $installer.mounts }}
        - {name: host{{ regexReplaceAll "[/.]" $inside "-" }}, hostPath: {path: {{ $outside }}}}
        {{- end }}
{{- end }}
{{- end }}
